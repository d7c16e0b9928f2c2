"""Each way to install nvcd, outside the checkout, with the main job run there on the fake GPU.

Only the wheel's build is optimised, and the prefix is installed from it too. cargo, pip and the
demo build for themselves, unoptimised and in one folder, so that they share their dependencies.
"""

import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from harness import ROOT, WARPS, fake_libraries, fetched

pytestmark = [pytest.mark.fake_only, pytest.mark.xdist_group("builds")]

BUILD_SECONDS = 1800
COMMANDS = ["nvcd-run", "nvcd-inject", "nvcd-info", "nvcd-report"]


def build(*command, **options):
    """Gives way to the tests beside it, whose samples are taken in real time."""
    command = ["nice", "-n", "19", *command]
    return subprocess.run(command, check=True, timeout=BUILD_SECONDS, **options)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("my wheels")
    build(ROOT / "scripts/build-wheel", folder)
    [wheel] = folder.glob("nvcd-*-manylinux_2_17_*.whl")
    return wheel


@pytest.fixture(scope="module")
def release(wheel):
    """The folder of the binaries that went into the wheel."""
    target = ROOT / os.environ.get("CARGO_TARGET_DIR", "target")
    return target / f"glibc-2.17/{platform.machine()}-unknown-linux-gnu/release"


@pytest.fixture(scope="module")
def unoptimised(tmp_path_factory):
    """The environment for a quick build, which is still a release and so carries the hook."""
    # With a target folder that is kept, cargo takes an earlier checkout's build for this one's.
    target = tmp_path_factory.mktemp("my builds")
    yield os.environ | {"CARGO_TARGET_DIR": str(target), "CARGO_PROFILE_RELEASE_OPT_LEVEL": "0"}
    shutil.rmtree(target)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The URL of a repository with the files as they are now, committed or not."""
    copy = tmp_path_factory.mktemp("my repository")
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


def test_the_install_script_with_c_fortran_and_cmake(machine, tmp_path, release):
    prefix = tmp_path / "moved"
    build(ROOT / "scripts/install", tmp_path / "my prefix", env=os.environ | {"BUILT": release})
    (tmp_path / "my prefix").rename(prefix)
    only_from(machine, prefix)
    does_the_main_job(machine)
    prefix = prefix.rename(tmp_path / "moved again")
    only_from(machine, prefix)

    def pkg_config(*flags):
        """Split as a Makefile's recipe would be."""
        command = ["pkg-config", *flags, "nvcd"]
        return shlex.split(machine.run(command, PKG_CONFIG_PATH=prefix / "lib/pkgconfig").out)

    cuda = [f"-I{fetched('headers')}/include", f"-L{fake_libraries()}", "-lcuda"]
    solve = [ROOT / "tests/programs/solve.c", *cuda]
    machine.run(
        ["cc", ROOT / "examples/regions.c", *pkg_config("--cflags", "--libs"), *cuda, "-o", "c"]
    )
    fortran = [*pkg_config("--variable=fortran_module"), ROOT / "examples/regions.f90"]
    machine.run(["gfortran", *fortran, *solve, *pkg_config("--libs"), "-o", "fortran"])
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.14)\nproject(uses C)\nfind_package(nvcd 0.1 REQUIRED)\n"
        f'add_executable(by_cmake "{ROOT}/examples/regions.c")\n'
        f'target_compile_options(by_cmake PRIVATE "{cuda[0]}")\n'
        f'target_link_libraries(by_cmake nvcd::nvcd "{fake_libraries()}/libcuda.so")\n'
    )
    machine.run(["cmake", "-B", "made", f"-DCMAKE_PREFIX_PATH={prefix}"])
    machine.run("cmake --build made")
    for program in ["./c", "./fortran", "made/by_cmake"]:
        assert machine.run([program], BENCH_EVENTS=WARPS).out == "64 warps\n"

    for command in COMMANDS:
        completions = prefix / "share/bash-completion/completions" / command
        script = f"source '{completions}'; COMP_WORDS=({command} --vers) COMP_CWORD=1;"
        script += f" $(complete -p {command} | grep -o '_[a-z_-]*' | head -n1) {command} --vers;"
        script += " echo $COMPREPLY"
        assert machine.run(["bash", "-c", script]).out == "--version\n"
        assert "Examples:" in machine.run([command, "--help"]).out


def test_a_folder_that_holds_no_build_is_refused(machine, tmp_path):
    result = machine.run([ROOT / "scripts/install", "prefix"], 2, BUILT=tmp_path)
    assert "has no nvcd-run" in result.err


def test_cargo_install(machine, tmp_path, repository, unoptimised):
    flags = ["--locked", "--git", repository, "--root", tmp_path]
    build("cargo", "install", *flags, "nvcd-run", "nvcd-info", "nvcd-report", env=unoptimised)
    assert sorted(it.name for it in (tmp_path / "bin").iterdir()) == sorted(COMMANDS)
    only_from(machine, tmp_path)
    does_the_main_job(machine)
    [hook] = tmp_path.glob("cache/nvcd/hook-*/libnvcd_hook.so")
    assert hook.parent.stat().st_mode & 0o077 == 0
    hook.write_text("damaged")
    assert "as expected" in machine.run("nvcd-run --demo").err


def test_pip_install_from_git_finds_its_cupti(machine, tmp_path, repository, unoptimised):
    build(sys.executable, "-m", "venv", "--upgrade-deps", tmp_path / "env")
    build(tmp_path / "env/bin/pip", "install", f"nvcd[cu13] @ git+{repository}", env=unoptimised)
    only_from(machine, tmp_path / "env")
    does_the_main_job(machine)
    measures_from_python(machine)
    machine.env |= {"LD_LIBRARY_PATH": None, "NVCD_CUPTI_PATH": None}
    assert "takes 1 pass" in machine.run("nvcd-info --chip GH100 --plan overview").out


def test_the_wheel(machine, tmp_path, wheel):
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


def test_a_wheel_of_an_earlier_build_promises_no_glibc(tmp_path, wheel, release):
    env = os.environ | {"BUILT": release.name}
    build(ROOT / "scripts/build-wheel", tmp_path, cwd=release.parent, env=env)
    [packed] = tmp_path.glob("nvcd-*-linux_*.whl")
    assert sorted(zipfile.ZipFile(packed).namelist()) == sorted(zipfile.ZipFile(wheel).namelist())


def test_the_demo_with_no_gpu(unoptimised):
    env = unoptimised | {"CUDA_VISIBLE_DEVICES": ""}
    out = build(ROOT / "scripts/demo", env=env, stdout=subprocess.PIPE, text=True).stdout
    assert all(it in out for it in ["Wrote 693 groups", "RECORDED", "411 launches"])


def test_the_demo_with_a_gpu(machine, release):
    # Of the fake's chips, this one's groups are the quickest to plan.
    v100 = {"FAKE_GPUS": "GV100", "FAKE_REAL_CUPTI12": fetched("cupti12") / "lib/libcupti.so.12"}
    result = machine.run([ROOT / "scripts/demo"], BUILT=release, **v100)
    assert "3040 warps, as expected" in result.err
    assert "RECORDED" not in result.out
