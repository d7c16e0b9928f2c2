"""Puts what scripts/install lays out into the wheel."""

import os
import platform
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class InstallHook(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self.staging = tempfile.TemporaryDirectory()
        prefix = Path(self.staging.name)
        subprocess.run([Path(self.root) / "scripts/install", prefix], check=True)
        for file in prefix.rglob("*"):
            place = file.relative_to(prefix)
            if file.is_symlink():
                # A wheel holds no links.
                target = file.resolve()
                file.unlink()
                os.link(target, file)
            if place.parts[0] == "bin" and file.is_file():
                build_data["shared_scripts"][str(file)] = file.name
            elif file.is_file():
                build_data["shared_data"][str(file)] = str(place)

        glibc = os.environ.get("GLIBC")
        system = f"manylinux_{glibc.replace('.', '_')}" if glibc else "linux"
        build_data.update(pure_python=False, tag=f"py3-none-{system}_{platform.machine()}")

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.staging.cleanup()
