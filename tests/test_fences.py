"""The fences that the GPU keeps: the program runs ahead, sees its own timings, and always ends."""

import re
import statistics
import time
from collections import Counter
from pathlib import Path

import pytest
from harness import DURATION, ENGINES, HOOK, MODES, ON_GPU, PATCHED, WARPS, scene
from test_python import python

SAMPLER = "--engine sampler"
OUTLASTED = "outlasted the wait"
EVERY_MODE = [*MODES, f"-e {PATCHED}", "--timeline"]


def lost(machine):
    return machine.report()["launches"]["lost"]


def elapsed(result):
    return statistics.median(map(float, re.findall(r"elapsed (\S+)", result.out)))


class TestEventTimings:
    SLOW = f"{SAMPLER} --interval 10000"
    # So long an interval makes the fences' waits stand out from a busy machine's own delays.
    SLOWEST = f"{SAMPLER} --interval 50000"
    STEPS = "k=1 times=9 ( tick times=5 ( k=1 ) tock )"

    def test_the_fences_waits_are_taken_out(self, machine):
        assert elapsed(machine.measure(self.STEPS, self.SLOWEST)) < 50_000
        assert machine.sequence() == [1] * 46

    def test_the_switch_leaves_them_in(self, machine):
        flags = f"{self.SLOWEST} --event-timings raw"
        assert elapsed(machine.measure(self.STEPS, flags)) > 200_000

    def test_the_programs_own_idle_time_stays_in(self, machine):
        result = machine.measure("k=1 tick k=1 sync sleep=200 k=1 tock", self.SLOW)
        assert elapsed(result) > 190_000

    def test_a_wait_that_the_program_queued_stays_in(self, machine):
        steps = "k=1 sync thread ( sleep=300 release ) tick shut k=1 tock join"
        assert elapsed(machine.measure(steps, self.SLOW)) > 200_000

    @pytest.mark.parametrize("mode", [*MODES, "--timeline"])
    def test_a_mode_that_distorts_them_says_so_once(self, machine, mode):
        result = machine.measure("k=1 times=3 ( tick k=1 tock )", mode)
        assert result.times_said("times itself") == (mode == "--engine range --per launch")

    def test_a_program_that_reads_none_is_not_warned(self, machine):
        result = machine.measure("k=1 stream=1 follow=0 k=1", "--engine range")
        assert result.times_said("times itself") == 0


class TestWorkThatTheHostReleases:
    @pytest.mark.parametrize("wait", ["shut", "hostwait"])
    def test_the_sampler_reads_what_is_queued_behind_it(self, machine, wait):
        machine.measure(f"k=1 {wait} k=2 k=3 sleep=500 release sync k=4", f"{SAMPLER} --wait 0.2")
        assert machine.sequence() == [1, 2, 3, 4]

    @pytest.mark.parametrize("mode", EVERY_MODE)
    @pytest.mark.parametrize("before", ["", "k=1"])
    @pytest.mark.parametrize("wait", ["shut", "hostwait"])
    def test_every_mode_finishes(self, machine, wait, before, mode):
        steps = f"ready {before} {wait} k=2 k=3 release sync push=after k=4 pop"
        machine.measure(steps, f"{mode} --wait 0.2")
        found = machine.values(by="region")["after"]
        assert found[1] == "estimated" if mode == "--timeline" else found == 4

    def test_the_range_engine_names_why_it_gave_values_up(self, machine):
        machine.measure("k=1 shut k=2 k=3 release sync k=4", "--engine range --wait 0.2")
        [(reason, launches)] = lost(machine).items()
        assert (machine.sequence(), launches, OUTLASTED in reason) == ([1, 4], 2, True)

    def test_more_launches_than_there_are_fences(self, machine):
        machine.measure("k=1 shut times=150 ( k=2 ) release sync k=4", "--wait 0.2")
        assert machine.sequence()[-1] == 4
        assert set(machine.sequence()) <= {1, 2, 4}
        assert all(OUTLASTED in reason for reason in lost(machine))

    def test_launches_beside_a_resident_kernel_are_let_through(self, machine):
        steps = "k=1 stream=1 waiter stream=0 k=2 tick tock release sync k=4"
        machine.measure(steps, f"{SAMPLER} --wait 0.2")
        [(reason, launches)] = lost(machine).items()
        assert (machine.sequence(), launches, "resident kernel" in reason) == ([1, 4], 2, True)


def test_streams_threads_and_copies_keep_their_launches_apart(machine):
    turns = 300 if ON_GPU else 30
    work = "thread ( push=t{0} times={1} ( stream=1 k={0} fill stream=2 follow=1 k={0} copy ) pop )"
    threads = " ".join(work.format(warps, turns) for warps in [1, 2, 3])
    legacy = f"stream=legacy push=t5 times={2 * turns} ( k=5 ) pop"
    machine.measure(f"ready {threads} {legacy} join", SAMPLER)
    assert machine.values(by="region") == {f"t{it}": 2 * turns * it for it in [1, 2, 3, 5]}


@pytest.mark.parametrize("fills", ["clear=4", "clear=128 clear=65536", "clear=65536"])
def test_fills_add_nothing_to_the_launches_around_them(machine, fills):
    machine.measure(f"times=100 ( k=200000 {fills} k=1 {fills} )", SAMPLER)
    assert machine.sequence() == [200_000, 1] * 100


def test_loading_a_module_adds_nothing_to_the_launches_around_it(machine):
    count = 2000 if ON_GPU else 200
    steps = f"times={count} ( name=bump k=2 )"
    machine.measure(steps, f"{SAMPLER} -e {DURATION}", FAKE_QUIRKS="busy_loader")
    assert Counter(machine.sequence()) == {2: count}
    # On a GPU the loader launches no warps, and shows only as 3 us more.
    times = [float(it["value"]) for it in machine.rows("launch") if it["metric"] == DURATION]
    short, *_, long = statistics.quantiles(times, n=20)
    assert long < short + 1000


def test_launches_that_block(machine):
    machine.measure("times=20 ( k=2 fill )", SAMPLER, CUDA_LAUNCH_BLOCKING=1)
    assert machine.sequence() == [2] * 20


STALL = """
#define _GNU_SOURCE
#include <dlfcn.h>
#include <string.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

/* Once there is a file `stall`, the pacer never returns from reading the clock. */
int clock_gettime(clockid_t clock, struct timespec *time) {
  static int (*real)(clockid_t, struct timespec *);
  char name[16];
  prctl(PR_GET_NAME, name);
  while (!strcmp(name, "nvcd-pacer") && !access("stall", F_OK)) sleep(1);
  if (!real) real = dlsym(RTLD_NEXT, "clock_gettime");
  return real(clock, time);
}
"""


@pytest.mark.parametrize("launches", [3, 1000])
def test_the_program_finishes_if_the_pacer_stalls(machine, launches):
    (machine.folder / "stall.c").write_text(STALL)
    machine.run("cc -shared -fPIC stall.c -o stall.so -ldl")
    steps = f"k=1 flush touch=stall times={launches} ( k=2 ) sync k=4"
    result = machine.measure(steps, SAMPLER, LD_PRELOAD="./stall.so")
    assert (result.out, result.times_said("pacer thread stalled") > 0) == ("scene: ok\n", True)
    assert (machine.sequence(), sum(lost(machine).values())) == ([1], launches + 1)


def test_the_pacer_sleeps_while_nothing_waits(machine):
    def switches_and_ticks(task):
        status, stat = ((task / it).read_text() for it in ["status", "stat"])
        return re.findall(r"ctxt_switches:\s+(\d+)", status), stat.split()[13:15]

    program = scene("k=1 sync sleep=300 say=idle await-file=go")
    process = machine.start(program, LD_PRELOAD=HOOK, BENCH_EVENTS=WARPS)
    assert process.stdout.readline() == "idle\n"
    tasks = Path(f"/proc/{process.pid}/task").iterdir()
    [pacer] = [it for it in tasks if (it / "comm").read_text() == "nvcd-pacer\n"]
    before = switches_and_ticks(pacer)
    time.sleep(0.5)
    after = switches_and_ticks(pacer)
    (machine.folder / "go").touch()
    machine.finish(process)
    assert after == before


@pytest.mark.parametrize("engine", ENGINES)
def test_a_kernel_that_faults_is_named_and_earlier_values_are_kept(machine, engine):
    # A fault takes the range engine's batch with it.
    stored = "flush" if "range" in engine else ""
    result = machine.measure(f"k=1 k=2 k=3 {stored} fault sync k=4", engine)
    assert (result.out.splitlines()[0], machine.sequence()) == ("sync 700", [1, 2, 3])
    assert result.times_said("the program's kernel `faulty`") > 0
    assert "nvidia-smi" not in result.err


@pytest.mark.fake_only
class TestOnTheFake:
    @pytest.mark.parametrize("engine", ENGINES)
    @pytest.mark.parametrize("loading", ["LAZY", "EAGER"])
    def test_loading_a_kernel_adds_nothing_to_it(self, machine, loading, engine):
        env = {"FAKE_QUIRKS": "lazy_module", "CUDA_MODULE_LOADING": loading}
        machine.measure("k=1 k=2 name=other k=3", engine, **env)
        assert machine.sequence() == [1, 2, 3]

    def test_a_kernel_that_the_program_has_just_loaded_has_only_its_own_counts(self, machine):
        script = """
            import time
            from ctypes import byref, c_void_p
            from driver import PTX, check, ready

            cuda, module, kernel = ready()[0], c_void_p(), c_void_p()
            check(cuda.cuModuleLoadData(byref(module), PTX))
            for _ in range(20):
                check(cuda.cuModuleGetFunction(byref(kernel), module, b"idle"))
                check(cuda.cuFuncLoad(kernel))
                check(cuda.cuLaunchKernel(kernel, 3, 1, 1, 32, 1, 1, 0, None, None, None))
                time.sleep(0.05)
        """
        flags = f"{SAMPLER} --interval 5000 -e {WARPS}"
        machine.nvcd_run(flags, python(machine, script), FAKE_QUIRKS="lazy_module")
        assert machine.sequence() == [3] * 20

    @pytest.mark.parametrize("quirk", ["clock_ahead", "clock_step"])
    def test_clocks_that_differ_give_no_wrong_exact_value(self, machine, quirk):
        machine.measure("times=1000 ( k=1 k=3 )", SAMPLER, FAKE_QUIRKS=quirk)
        exact = [(at, it) for at, it in enumerate(machine.sequence()) if isinstance(it, float)]
        assert len(exact) > 1000
        assert all(warps == [1, 3][at % 2] for at, warps in exact)

    def test_a_short_kernels_time_leaves_out_its_fence(self, machine):
        times = []
        for engine in ENGINES:
            machine.measure("times=20 ( k=100 )", f"{engine} -e {DURATION}")
            times.append(machine.values(DURATION)["bump"])
        assert times[1] == pytest.approx(times[0], rel=0.15)

    @pytest.mark.parametrize("mode", MODES)
    def test_a_capture_for_a_graphics_api_is_followed(self, machine, mode):
        machine.measure("k=1 cig k=2 cigdone k=4", mode)
        assert machine.values(by="region") == {"": 5}
        assert list(machine.report()["launches"]["not_run"].values()) == [1]

    @pytest.mark.parametrize("engine", ENGINES)
    def test_a_driver_that_is_shutting_down_is_no_fault(self, machine, engine):
        steps = "k=1 flush touch=shutdown sleep=700"
        result = machine.measure(steps, f"{engine} --strict", FAKE_QUIRKS="shutdown")
        assert (machine.sequence(), machine.report()["complete"]) == ([1], True)
        assert "failed" not in result.err
