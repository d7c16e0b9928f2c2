"""The sampler, the timeline, and how `auto` chooses."""

import json
import re
import signal
import time
from collections import Counter

import pytest
from harness import DURATION, HOOK, INSTRUCTIONS, ON_GPU, PATCHED, WARPS, scene


def test_the_default_set_runs_on_the_sampler(machine):
    result = machine.nvcd_run("", scene("times=3 ( k=64 )"))
    assert "3 launches: 3 measured; sampler engine" in result.err
    assert {row["quality"] for row in machine.rows()} == {"exact"}
    assert len(machine.rows()) == 12


@pytest.mark.parametrize("flags", ["--set overview", "-m occupancy"])
def test_occupancy_fits_beside_the_plain_count_of_warps(machine, flags):
    machine.nvcd_run(f"--engine sampler {flags} -e sm__warps_active", scene("k=1"))
    assert {"occupancy", "sm__warps_active"} <= {
        it["metric"] for it in machine.rows() if it["value"]
    }


# Enough for the fence to have begun predicting when samples end.
MANY = 10_000 if ON_GPU else 500


# Each `name` loads a module, which clears the way by itself, so most cases go without one.
@pytest.mark.parametrize(
    "between", ["fill", "fill name=other k=64 fill name=bump", "bad fill", "bad", "bad name=bump"]
)
def test_other_work_stays_out_of_a_launchs_samples(machine, between):
    machine.measure(f"times={MANY} ( k=2 {between} )", "--engine sampler -k bump")
    assert Counter(machine.sequence()) == {2: MANY}


def test_sampling_stops_while_the_program_idles_and_starts_again(machine):
    machine.measure("k=1 k=2 sleep=900 k=3 k=4", "--engine sampler")
    assert machine.sequence() == [1, 2, 3, 4]


def test_a_timeline_serialises_nothing(machine):
    steps = "name=a k=2 capture k=4 captured"
    steps += " waiter=ncclKernel_waiter k=2 release graph sync sleep=300 k=2"
    machine.measure(steps, f"--timeline -e {DURATION}")
    assert machine.report()["launches"]["measured"] == 5
    qualities = {(row["metric"], row["quality"]) for row in machine.rows() if row["kernel"] == "a"}
    assert qualities == {(DURATION, "exact"), (WARPS, "estimated")}
    assert "too short" in next(row["reason"] for row in machine.rows() if row["reason"])
    records = [json.loads(line) for line in machine.files()[0].read_text().splitlines()]
    samples = [record["sample"]["reading"] for record in records if "sample" in record]
    assert all(a["at"][1] <= b["at"][1] for a, b in zip(samples, samples[1:], strict=False))
    assert max(sample["values"][1] for sample in samples) > 20e6


def test_long_kernels_keep_every_sample_as_images_change(machine):
    machine.measure("times=300 ( k=200000 )", "--engine sampler")
    assert machine.sequence() == [200_000] * 300


HOST = """
#define _GNU_SOURCE
#include <dlfcn.h>
#include <sched.h>
#include <string.h>

int sched_getaffinity(pid_t process, size_t size, cpu_set_t *set) {
  CPU_ZERO_S(size, set);
  for (int core = 0; core < CORES; core++) CPU_SET_S(core, size, set);
  return 0;
}

/* A container's quota would count too. */
int open64(const char *path, int flags, int mode) {
  int (*real)(const char *, int, ...) = dlsym(RTLD_NEXT, "open64");
  return real(strcmp(path, "/proc/self/cgroup") ? path : "/dev/null", flags, mode);
}
"""


def host_with(cores, machine):
    """A library to preload, under which the host seems to have so many cores."""
    (machine.folder / "host.c").write_text(HOST)
    machine.run(f"cc -shared -fPIC -DCORES={cores} host.c -o host.so -ldl")
    return "./host.so"


@pytest.mark.fake_only
class TestOnTheFake:
    @pytest.mark.parametrize(
        ("names", "note"),
        [
            (f"{INSTRUCTIONS},{PATCHED}", f"for the faster sampler, drop {PATCHED}"),
            (f"{INSTRUCTIONS},sm__inst_executed.max", "drop sm__inst_executed.max"),
            ("sm__cycles_elapsed", "can give none of these exactly"),
        ],
    )
    def test_auto_says_what_keeps_it_from_the_sampler(self, machine, names, note):
        account = machine.nvcd_run(f"-e {names}", scene("k=1")).said()[-2]
        assert "range engine" in account
        assert note in account

    @pytest.mark.parametrize(
        "fault", [{"FAKE_FAIL": "cuptiPmSamplingSetConfig:999"}, {"FAKE_QUIRKS": "future_cupti"}]
    )
    def test_auto_falls_back_if_the_sampler_does_not_start(self, machine, fault):
        result = machine.measure("k=5", **fault)
        assert (machine.sequence(), result.times_said("failed to start")) == ([5], 1)

    def test_another_process_makes_values_shared(self, machine):
        machine.measure("k=1 sleep=10 k=1", "--engine sampler", FAKE_QUIRKS="foreign_work")
        assert [quality for _, quality in machine.sequence()] == ["shared", "shared"]
        machine.measure("touch=neighbour push=a k=5 sleep=600 pop", "--engine sampler --per region")
        assert machine.values() == {"a": (5, "shared")}

    def test_auto_changes_to_the_range_engine_when_another_process_comes(self, machine):
        result = machine.measure("k=1 sleep=1000 touch=neighbour sleep=600 k=2")
        assert machine.sequence() == [1, 2]
        assert "another process is on the GPU" in result.err

    @pytest.mark.parametrize(
        ("flags", "cores", "is_short"),
        [
            ("--engine sampler", 2, False),
            ("--engine sampler", 3, True),
            ("--timeline", 2, False),
            ("--timeline", 3, True),
            ("--engine sampler --per region", 3, False),
        ],
    )
    def test_the_default_interval(self, machine, flags, cores, is_short):
        env = {"LD_PRELOAD": host_with(cores, machine), "FAKE_QUIRKS": "say_intervals"}
        result = machine.measure("k=5", f"--no-check {flags}", **env)
        first = int(re.findall("every (.*) us", result.err)[0])
        assert first in (range(20, 400) if is_short else [400])
        assert machine.report()["launches"]["seen"] == 1

    def test_an_overflow_lengthens_the_interval_until_a_shorter_one_would_have_paid(self, machine):
        result = machine.measure(
            "k=1 sleep=300 times=3000 ( k=2 )",
            "--engine sampler --interval 900",
            FAKE_QUIRKS="overflow,say_intervals",
        )
        assert re.findall("every (.*) us", result.err) == ["900", "1200", "900"]
        assert machine.sequence() == [2] * 3000
        assert "samples were lost" in str(machine.report()["launches"]["lost"])

    @pytest.mark.parametrize("quirk", ["odd_image", "future_cupti"])
    def test_samples_of_an_unknown_form_are_refused(self, machine, quirk):
        result = machine.measure("k=5", "--engine sampler", FAKE_QUIRKS=quirk)
        assert machine.report()["launches"]["measured"] == 0
        assert "stores samples. Use --engine range" in result.err

    def test_a_region_outlasts_a_stall_that_overfills_an_image(self, machine):
        program = scene("push=a k=1 say=begun await-file=go k=2 sleep=300 pop")
        asked = {"BENCH_EVENTS": WARPS, "NVCD_PER": "region", "NVCD_OUTPUT": "run"}
        # The stall is then longer than an image lasts, and shorter than the hardware's buffer does.
        process = machine.start(program, LD_PRELOAD=HOOK, NVCD_INTERVAL=1000, **asked)
        assert process.stdout.readline() == "begun\n"
        process.send_signal(signal.SIGSTOP)
        time.sleep(1.5)
        (machine.folder / "go").touch()
        process.send_signal(signal.SIGCONT)
        machine.finish(process)
        assert machine.values() == {"a": 3}

    @pytest.mark.parametrize("per", ["launch", "region"])
    def test_a_start_waits_for_the_samples_that_the_last_stop_left(self, machine, per):
        steps = "push=a k=1 pop sleep=900 push=b k=2 pop"
        machine.measure(steps, f"--engine sampler --per {per}", FAKE_QUIRKS="slow_last_decode")
        assert {it["region"]: float(it["value"]) for it in machine.rows()} == {"a": 1, "b": 2}

    def test_a_long_region_is_added_up_in_bounded_memory(self, machine):
        first, rest = (f"times={n} ( k=1 sleep=50 ) show=VmRSS" for n in [50, 200])
        steps = scene(f"push=a {first} {rest} pop push=b k=1 pop")
        out = machine.nvcd_run("--engine sampler --per region --interval 400", steps).out
        assert machine.values("instructions") == {"a": 250 * 12, "b": 12}
        before, after = map(int, re.findall(r"(\d+) kB", out))
        # The 25,000 samples between the two would take four times this, if each were kept.
        assert after - before < 1500

    def test_what_samples_cannot_give_exactly_is_estimated(self, machine):
        machine.nvcd_run(
            "--engine sampler -e sm__cycles_elapsed,sm__inst_executed.max", scene("k=100")
        )
        assert machine.values("sm__cycles_elapsed")["bump"] == (
            pytest.approx(8 * 3000),
            "estimated",
        )
        assert machine.values("sm__inst_executed.max")["bump"][1] == "estimated"

    @pytest.mark.parametrize(("way", "quality"), [("rerun", "exact"), ("rotate", "estimated")])
    def test_sampling_groups(self, machine, way, quality):
        flags = (
            f"-e {INSTRUCTIONS},dram__bytes_read,dram__bytes_write --engine sampler --passes {way}"
        )
        machine.measure("times=20 ( k=2 )", flags)
        rows = {row["metric"]: (row["value"], row["quality"]) for row in machine.rows()}
        assert (rows[WARPS], rows[INSTRUCTIONS]) == (("40", quality), ("480", quality))

    def test_a_timeline_apportions_a_long_kernel_well(self, machine):
        machine.measure("k=800000 name=other k=1600000", "--timeline --interval 400")
        expected = {"bump": 800_000, "other": 1_600_000}
        assert machine.values() == {
            name: (pytest.approx(it, rel=0.03), "estimated") for name, it in expected.items()
        }
