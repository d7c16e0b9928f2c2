"""Every way in which measuring ends: nothing is left running, and no partial value looks whole."""

import re
import shlex

import pytest
from harness import HOOK, WARPS, scene

READ = f"read={WARPS}"
engines = pytest.mark.parametrize("engine", ["range", "sampler"])


@pytest.fixture(autouse=True)
def counting_warps(machine):
    machine.env["BENCH_EVENTS"] = WARPS


def reads(result):
    return re.findall("read (.*)", result.out)


def samplers(result):
    """Whether the sampler's threads were there, at each `threads` step."""
    return ["nvcd-decode" in line for line in re.findall("threads:.*", result.out)]


def test_a_region_whose_gpu_stays_locked_is_missing(machine):
    steps = f"k=1 begin=a k=5 flush k=7 end thread ( waiter ) sleep=300 {READ} release join"
    result = machine.by_way("preload", scene(steps), NVCD_ENGINE="range", NVCD_WAIT=0.2)
    assert reads(result) == ["nan missing"]
    assert machine.values(by="region")["a"] == 12


@pytest.mark.parametrize(
    ("steps", "read"),
    [
        ("measure=a k=1 measured begin=r k=5 end", "nan missing"),
        ("measure=a begin=r k=1 measured k=5 end", "nan missing"),
        ("measure=a measured begin=r k=5 measure=b k=1 end measured", "nan missing"),
        ("measure=a begin=r k=1 measured k=5 measure=b k=1 end measured", "nan missing"),
        ("measure=a begin=r k=5 end measured", "5 exact"),
        ("begin=r k=1 measure=a k=2 measured k=4 end", "7 exact"),
    ],
)
def test_a_region_has_a_value_only_if_all_of_it_was_measured(machine, steps, read):
    assert reads(machine.run(scene(f"{steps} {READ}"))) == [read]


def test_a_region_that_outlives_nvcds_hold_on_cupti_is_missing(machine):
    result = machine.by_way("preload", scene(f"begin=r k=1 subscribe k=2 end {READ}"))
    assert reads(result) == ["nan missing"]


@engines
@pytest.mark.parametrize("per", ["launch", "region"])
def test_a_kernel_that_outlasts_a_measurement_leaves_the_next_whole(machine, engine, per):
    # Under this name the kernel is not run alone, so its launch returns while it runs.
    steps = "measure=a k=1 waiter=ncclKernel_waiter measured release sync"
    steps += " measure=b k=5 measured"
    result = machine.run(scene(steps), NVCD_ENGINE=engine, NVCD_PER=per, NVCD_WAIT=0.2)
    assert list(machine.values(run="b").values()) == [5]
    assert result.said() == []
    assert not machine.report(run="a")["complete"]


@pytest.mark.fake_only
class TestOnTheFake:
    def test_a_full_disk_ends_measuring_and_frees_the_gpu(self, machine):
        other = shlex.join(["env", "NVCD_OUTPUT=other", *map(str, scene("k=7"))])
        before = "k=1 threads file-limit=3000 times=1000 ( k=1 ) sleep=1500 k=1 threads"
        result = machine.by_way("preload", scene([*before.split(), f"system={other}"]))
        assert samplers(result) == [True, False]
        assert result.times_said("records from here on are lost") == len(result.said()) == 1
        assert machine.values(run="other") == {"bump": 7}

    def test_a_panic_ends_measuring_and_frees_the_gpu(self, machine):
        other = shlex.join(["env", "NVCD_OUTPUT=other", "FAKE_QUIRKS=", *map(str, scene("k=7"))])
        program = scene(["k=1", "k=2", "sleep=1500", f"system={other}"])
        result = machine.by_way("preload", program, NVCD_ENGINE="range", FAKE_QUIRKS="absurd_count")
        assert result.times_said("fault in nvcd itself") == 1
        assert machine.values(run="other") == {"bump": 7}
        assert machine.values() == {"bump": "missing"}

    def test_a_failed_start_leaves_cupti_to_the_program(self, machine):
        fail = "cuptiEnableCallback:999"
        result = machine.run(scene("k=1 subscribe k=2"), LD_PRELOAD=HOOK, FAKE_FAIL=fail)
        assert (result.out, result.times_said("cuptiEnableCallback")) == ("scene: ok\n", 1)

    def test_two_gpus_never_decode_at_once(self, machine):
        steps = "times=10 ( dev=0 k=1 dev=1 k=2 sleep=50 )"
        env = {"FAKE_GPUS": "GH100,GH100", "FAKE_QUIRKS": "slow_decode"}
        machine.measure(steps, "--engine sampler", **env)
        assert machine.values() == {"bump": 30}
