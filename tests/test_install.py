"""Each way to install nvcd, outside the checkout, with the main job run there on the fake GPU."""

import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from harness import ROOT, WARPS, fake_libraries, fetched

pytestmark = pytest.mark.fake_only

BUILD_SECONDS = 1800
COMMANDS = ["nvcd-run", "nvcd-info", "nvcd-report"]


def build(*command, **options):
    return subprocess.run(command, check=True, timeout=BUILD_SECONDS, **options)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The URL of a repository with the files as they are now, committed or not."""
    copy = tmp_path_factory.mktemp("repository")
    listing = ["git", "ls-files", "--cached", "--others", "--exclude-standard", "-z"]
    for name in subprocess.check_output(listing, cwd=ROOT, text=True).split("\0")[:-1]:
        if (ROOT / name).exists():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in [["init", "-q"], ["add", "."], [*identity, "commit", "-qm", "test"]]:
        build("git", *command, cwd=copy)
    return copy.as_uri()


def only_from(machine, prefix):
    """Nothing that the checkout built, and no cache, can be found any more."""
    machine.env |= {"PATH": f"{prefix}/bin:/usr/bin:/bin", "LD_LIBRARY_PATH": fake_libraries()}
    machine.env |= {
        "XDG_CACHE_HOME": machine.folder / "cache",
        "PYTHONPATH": ROOT / "tests/programs",
    }


def does_the_main_job(machine):
    assert "3040 warps, as expected" in machine.run("nvcd-run --demo").err
    assert machine.values(by="region", run="nvcd-1") == {"gpu0": 3040}
    assert "counted exactly" in machine.run("nvcd-info --check").out
    hook = Path(machine.run("nvcd-run --print-hook").out.strip())
    script = "from driver import launch; launch(5)"
    env = {
        "LD_PRELOAD": hook.with_name("libnvcdhook.so"),
        "BENCH_EVENTS": WARPS,
        "NVCD_OUTPUT": "run",
    }
    machine.run([sys.executable, "-c", script], **env)
    assert machine.values() == {"idle": 5}


def measures_from_python(machine):
    script = "import driver, nvcd\n"
    script += f"with nvcd.measure('{WARPS}') as result: driver.launch(7)\n"
    script += f"print(result.total('{WARPS}').value)"
    assert machine.run(["python", "-c", script]).out == "7.0\n"


def test_the_install_script_with_c_fortran_and_cmake(machine, tmp_path):
    prefix = tmp_path / "moved"
    build(ROOT / "scripts/install", tmp_path / "my prefix")
    (tmp_path / "my prefix").rename(prefix)
    only_from(machine, prefix)
    does_the_main_job(machine)

    def pkg_config(*flags):
        return machine.run(
            ["pkg-config", *flags, "nvcd"], PKG_CONFIG_PATH=prefix / "lib/pkgconfig"
        ).out.split()

    cuda = [f"-I{fetched('headers')}/include", f"-L{fake_libraries()}", "-lcuda"]
    solve = [ROOT / "tests/programs/solve.c", *cuda]
    machine.run(
        ["cc", ROOT / "examples/regions.c", *pkg_config("--cflags", "--libs"), *cuda, "-o", "c"]
    )
    fortran = [*pkg_config("--variable=fortran_module"), ROOT / "examples/regions.f90"]
    machine.run(["gfortran", *fortran, *solve, *pkg_config("--libs"), "-o", "fortran"])
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.14)\nproject(uses C)\nfind_package(nvcd 0.1 REQUIRED)\n"
        f"add_executable(by_cmake {ROOT}/examples/regions.c)\n"
        f"target_compile_options(by_cmake PRIVATE {cuda[0]})\n"
        f"target_link_libraries(by_cmake nvcd::nvcd {cuda[1]} {cuda[2]})\n"
    )
    machine.run(["cmake", "-B", "made", f"-DCMAKE_PREFIX_PATH={prefix}"])
    machine.run("cmake --build made")
    for program in ["./c", "./fortran", "made/by_cmake"]:
        assert machine.run([program], BENCH_EVENTS=WARPS).out == "64 warps\n"

    for command in COMMANDS:
        completions = prefix / "share/bash-completion/completions" / command
        script = f"source {completions}; COMP_WORDS=({command} --ver) COMP_CWORD=1;"
        script += f" $(complete -p {command} | grep -o '_[a-z_-]*' | head -n1) {command} --ver;"
        script += " echo $COMPREPLY"
        assert machine.run(["bash", "-c", script]).out == "--version\n"
        assert "Examples:" in machine.run([command, "--help"]).out


def test_cargo_install(machine, tmp_path, repository):
    # With a target folder that is kept, cargo takes an earlier checkout's build for this one's.
    places = ["--root", tmp_path, "--target-dir", tmp_path / "build"]
    build("cargo", "install", "--locked", "--git", repository, *places, *COMMANDS)
    only_from(machine, tmp_path)
    does_the_main_job(machine)
    [hook] = tmp_path.glob("cache/nvcd/hook-*/libnvcd_hook.so")
    assert hook.parent.stat().st_mode & 0o077 == 0
    hook.write_text("damaged")
    assert "as expected" in machine.run("nvcd-run --demo").err


def test_pip_install_from_git_finds_its_cupti(machine, tmp_path, repository):
    build(sys.executable, "-m", "venv", "--upgrade-deps", tmp_path / "env")
    shared_builds = os.environ | {"CARGO_TARGET_DIR": str(ROOT / "target")}
    build(tmp_path / "env/bin/pip", "install", f"nvcd[cu13] @ git+{repository}", env=shared_builds)
    only_from(machine, tmp_path / "env")
    does_the_main_job(machine)
    measures_from_python(machine)
    machine.env |= {"LD_LIBRARY_PATH": None, "NVCD_CUPTI_PATH": None}
    assert "takes 1 pass" in machine.run("nvcd-info --chip GH100 --plan overview").out


def test_the_wheel(machine, tmp_path):
    build(ROOT / "scripts/build-wheel", tmp_path)
    [wheel] = tmp_path.glob("nvcd-*-manylinux_2_17_*.whl")
    assert not any("cupti" in name for name in zipfile.ZipFile(wheel).namelist())
    prefix = tmp_path / "env"
    build(sys.executable, "-m", "venv", prefix)
    build(prefix / "bin/pip", "install", f"{wheel}[cu12]")
    only_from(machine, prefix)
    does_the_main_job(machine)
    measures_from_python(machine)
    assert (prefix / "include/nvcd.h").exists()
    for file in [*(f"bin/{it}" for it in COMMANDS), "lib/libnvcd.so", "lib/libnvcd_hook.so"]:
        needed = re.findall(r"GLIBC_2\.(\d+)", machine.run(["readelf", "-V", prefix / file]).out)
        assert max(map(int, needed)) <= 17
    machine.env |= {"LD_LIBRARY_PATH": None, "NVCD_CUPTI_PATH": None}
    assert "L2" in machine.run("nvcd-info --chip GV100 --explain domain_e").out


def test_the_demo_with_no_gpu():
    out = build(ROOT / "scripts/demo", capture_output=True, text=True).stdout
    assert "3040 warps" in out or all(
        it in out for it in ["Wrote 693 groups", "RECORDED", "403 launches"]
    )
