"""Builds the test programs, and runs nvcd on the fake GPU or a real one."""

import csv
import fcntl
import hashlib
import io
import json
import os
import random
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import uuid
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
ON_GPU = os.environ.get("TEST_ON_GPU") == "1"
BIN = Path(os.environ.get("TEST_BIN", ROOT / "target/debug")).resolve()
BUILD = Path(os.environ.get("TEST_BUILD", ROOT / "target/test-programs")).resolve()
RECORDED = ROOT / "tests/recorded/v1"
EXAMPLES = ROOT / "tests/recorded/examples"
# The loader splits LD_PRELOAD at spaces. It finds a bare name through LD_LIBRARY_PATH.
HOOK = Path("" if " " in str(BIN) else BIN, "libnvcd_hook.so")
OLD_HOOK = HOOK.with_name("libnvcdhook.so")
CUDA_HOME = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))

WARPS = "sm__warps_launched.sum"
INSTRUCTIONS = "sm__inst_executed.sum"
DURATION = "gpu__time_duration.sum"
# Patched-in counters share a pass with no others.
PATCHED = "smsp__sass_inst_executed.sum"
ENGINES = ["--engine range", "--engine sampler"]
MODES = [f"{engine} --per {per}" for engine in ENGINES for per in ["launch", "region"]]

# Each one's sources and flags. On a GPU they are all compiled at once, as the tests begin.
CUDA_PROGRAMS = {
    "accesses": (["tests/workloads/accesses.cu"], "-lineinfo"),
    "awkward": (["tests/workloads/awkward.cu"], "-rdc=true", "-DDEVICE_SIDE"),
    "bottlenecks": (["tests/workloads/bottlenecks.cu"],),
    "fixed_blocks": (["tests/workloads/fixed_blocks.cu"],),
    "known": (["tests/workloads/known.cu"],),
    "linked": (["tests/workloads/known.cu", "tests/workloads/whole_program.cpp"], "-lnvcd"),
    "planted": (["tests/workloads/planted.cu"], "-lineinfo", "-g"),
    "regions": (["examples/regions.cu"], "-lnvcd", "-cudart=shared"),
    "updates": (["tests/workloads/updates.cu"],),
    "varying": (["tests/workloads/varying.cu"],),
}


@cache
def fetched(package):
    command = [ROOT / "scripts/fetch-nvidia", package]
    return Path(subprocess.check_output(command, text=True).strip())


@contextmanager
def alone_in(folder):
    """Waits for any other thread or process that is building there."""
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def digest(content):
    return hashlib.sha256(content).hexdigest()[:12]


def built(name, compiler, sources, *flags):
    """Compiles once for each set of flags, and each content of the sources and the headers."""
    inputs = [ROOT / source for source in sources]
    content = b"".join(path.read_bytes() for path in inputs + sorted(ROOT.glob("nvcd/include/*")))
    output = BUILD / digest(content + repr(flags).encode()) / name
    with alone_in(output.parent):
        if not output.exists():
            partial = output.with_name("partial")
            includes = [f"-I{ROOT}/nvcd/include", f"-L{BIN}"]
            subprocess.run([compiler, *inputs, "-o", partial, *includes, *flags], check=True)
            partial.rename(output)
    return output


@cache
def fake_libraries():
    """A folder with libcuda.so.1, and a libcupti.so.13 that leads to the same code."""
    folder = BUILD / f"fake-{digest(bytes(BIN))}"
    with alone_in(folder):
        if not (folder / "libcupti.so.13").exists():
            for name in ["libcuda.so", "libcuda.so.1", "libnvidia-ml.so.1"]:
                (folder / name).unlink(missing_ok=True)
                (folder / name).symlink_to(BIN / "libfake_gpu.so")
            link = [f"-L{folder}", "-Wl,--no-as-needed", "-lcuda", "-o", folder / "partial"]
            subprocess.run(["cc", "-shared", "-xc", os.devnull, *link], check=True)
            (folder / "partial").rename(folder / "libcupti.so.13")
    return folder


def c_program(source, *more, compiler="cc"):
    cuda = CUDA_HOME if ON_GPU else fetched("headers")
    driver = CUDA_HOME / "lib64/stubs" if ON_GPU else fake_libraries()
    flags = [f"-isystem{cuda}/include", f"-L{driver}", "-lnvcd", "-lcuda", "-ldl", "-pthread"]
    return built(Path(source).stem, compiler, [source], "-O1", "-Wall", "-Werror", *flags, *more)


def cuda_program(name, sources, *flags):
    return built(name, "nvcc", sources, "-O2", "-arch=sm_90", *flags)


def compiled(name, *arguments):
    return [cuda_program(name, *CUDA_PROGRAMS[name]), *arguments]


def known(case):
    return compiled("known", *case.split())


def script(name, *arguments):
    return [sys.executable, ROOT / "tests/workloads" / name, *arguments]


@cache
def scene_program():
    return c_program("tests/programs/scene.c")


def scene(steps):
    """The command that plays these steps. tests/programs/scene.c lists them."""
    return [scene_program(), *(shlex.split(steps) if isinstance(steps, str) else steps)]


@cache
def graphs_program():
    return c_program("tests/programs/graphs.c")


def graphs(steps):
    """The command that plays these steps. tests/programs/graphs.c lists them."""
    return [graphs_program(), *steps.split()]


def shell_line(command):
    return shlex.join(map(str, command))


@dataclass
class Result:
    status: int
    out: str
    err: str

    def said(self):
        """nvcd's own lines."""
        return [line for line in self.err.splitlines() if line.startswith("nvcd")]

    def times_said(self, text):
        return sum(text in line for line in self.said())


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def prepare_child():
    # A shell's background job ignores it, and so would every program that the tests start.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    if not ON_GPU:
        # With more cores, nvcd's default interval is too short for a debug build on a busy machine.
        cores = sorted(os.sched_getaffinity(0))
        os.sched_setaffinity(0, random.sample(cores, min(2, len(cores))))


class Machine:
    """Runs commands in one folder, on GPUs of its own."""

    def __init__(self, folder):
        self.folder = folder
        steering = ("NVCD_", "BENCH_", "FAKE_", "COLUMNS")
        self.env = {k: v for k, v in os.environ.items() if not k.startswith(steering)}
        self.env["PATH"] = f"{BIN}:{self.env['PATH']}"
        self.env["XDG_CONFIG_HOME"] = str(folder / "config")
        self.env["XDG_CACHE_HOME"] = str(folder.with_name(f"{folder.name}-cache"))
        self.env |= {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
        if ON_GPU:
            self.env["LD_LIBRARY_PATH"] = f"{BIN}:{os.environ.get('LD_LIBRARY_PATH', '')}"
        else:
            self.env |= {
                "LD_LIBRARY_PATH": f"{BIN}:{fake_libraries()}",
                "NVCD_CUPTI_PATH": str(fake_libraries() / "libcupti.so.13"),
                "FAKE_REAL_CUPTI": str(fetched("cupti") / "lib/libcupti.so.13"),
                "FAKE_GPUS": "GH100",
                "FAKE_SEED": uuid.uuid4().hex,
            }

    def without_gpu(self):
        """No driver, and the real CUPTI."""
        self.env["LD_LIBRARY_PATH"] = str(BIN)
        self.env["NVCD_CUPTI_PATH"] = self.env["FAKE_REAL_CUPTI"]
        return self

    def start(self, command, **env):
        full = {k: str(v) for k, v in (self.env | env).items() if v is not None}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.DEVNULL}
        command = shlex.split(command) if isinstance(command, str) else command
        return subprocess.Popen(
            command, cwd=self.folder, env=full, errors="replace", preexec_fn=prepare_child, **pipes
        )

    def finish(self, process, status=0, timeout=None):
        try:
            out, err = process.communicate(timeout=timeout or (40 if ON_GPU else 600))
        except subprocess.TimeoutExpired:
            process.kill()
            raise AssertionError(f"it hung: {process.communicate(timeout=5)}") from None
        assert "VIOLATION" not in err
        assert status in (None, process.returncode), f"{process.returncode}: {out}{err}"
        return Result(process.returncode, out, err)

    def run(self, command, status=0, timeout=None, **env):
        return self.finish(self.start(command, **env), status, timeout)

    def nvcd_run(self, flags, program, status=0, **env):
        """Into the folder `run`, replacing what is there."""
        command = ["nvcd-run", "-f", "-o", "run", *shlex.split(flags), "--", *program]
        return self.run(command, status, **env)

    def measure(self, steps, flags="", status=0, **env):
        """Counts a scene's warps."""
        check = "--no-check" if ON_GPU else ""
        return self.nvcd_run(f"{check} -e {WARPS} {flags}", scene(steps), status, **env)

    def by_way(self, way, program, events=WARPS, status=0, **env):
        """Measures into `run` by one of the three ways in."""
        if way == "nvcd-run":
            return self.nvcd_run(f"-e {events}", program, status, **env)
        shutil.rmtree(self.folder / "run", ignore_errors=True)
        preload = HOOK if way == "preload" else None
        env = {"BENCH_EVENTS": events, "NVCD_OUTPUT": "run", "LD_PRELOAD": preload} | env
        return self.run(program, status, **env)

    def rows(self, by="kernel", run="run", flags=""):
        report = self.run(["nvcd-report", run, "--by", by, "--format", "csv", *shlex.split(flags)])
        return list(csv.DictReader(io.StringIO(report.out)))

    def report(self, by="kernel", run="run"):
        return json.loads(self.run(["nvcd-report", run, "--by", by, "--format", "json"]).out)

    def values(self, metric=WARPS, by="kernel", run="run"):
        """Each row's place, as `region:kernel`, with its value."""
        rows = [row for row in self.rows(by, run) if row["metric"] == metric]
        return {":".join(filter(None, [row["region"], row["kernel"]])): value(row) for row in rows}

    def sequence(self, metric=WARPS):
        return [value(row) for row in self.rows("launch") if row["metric"] == metric]

    def files(self):
        return sorted((self.folder / "run").glob("*.jsonl"))


def value(row):
    """A number if it is exact, `missing`, or the number with its quality."""
    if row["quality"] == "missing":
        assert row["value"] == ""
        assert row["reason"]
        return "missing"
    number = float(row["value"])
    return number if row["quality"] == "exact" else (number, row["quality"])
