"""Finds libnvcd.so and nvcd-report, which do all the work."""

from __future__ import annotations

import ctypes
import shutil
from functools import cache
from pathlib import Path


class Error(Exception):
    """Says what is wrong, and what to do about it."""


def _find(folder: str, name: str) -> Path:
    # pip puts them under the prefix that holds this package. Otherwise they are by the commands.
    places = [prefix / folder / name for prefix in Path(__file__).absolute().parents]
    command = shutil.which("nvcd-report")
    if command:
        beside = Path(command).resolve().parent
        places += [beside / name, beside.parent / folder / name]
    for place in places:
        if place.is_file():
            return place
    raise Error(f"{name} was not found. Install nvcd's wheel, or put its bin folder in PATH")


@cache
def reporter() -> Path:
    return _find("bin", "nvcd-report")


@cache
def library() -> ctypes.CDLL:
    loaded = ctypes.CDLL(str(_find("lib", "libnvcd.so")))
    loaded.nvcd_begin.argtypes = [ctypes.c_char_p]
    loaded.nvcd_start.argtypes = [ctypes.POINTER(ctypes.c_char_p)]
    loaded.nvcd_start.restype = ctypes.c_char_p
    for function in [loaded.nvcd_begin, loaded.nvcd_end, loaded.nvcd_stop]:
        function.restype = None
    return loaded
