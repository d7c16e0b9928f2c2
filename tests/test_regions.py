"""Regions, and whose a launch is."""

import pytest
from harness import DURATION, MODES, WARPS, scene

in_every_mode = pytest.mark.parametrize("mode", MODES)


@in_every_mode
def test_every_kind_of_nvtx_range_is_a_region(machine, mode):
    steps = "k=1 push=a k=2 wide=b k=4 pop domain=c k=8 pop k=16 undomain"
    steps += " start=d k=32 thread ( k=64 stop ) join k=128"
    machine.measure(steps, mode)
    expected = {"": 129, "a": 14, "a/b": 4, "a/c": 8, "c": 16, "d": 96}
    assert machine.values(by="region") == expected


@in_every_mode
def test_nvtx_s_payload_calls_pair_up_with_its_plain_ones(machine, mode):
    steps = "domain=a k=1 payload-pop k=2 domain=b payload-push k=4 undomain k=8 undomain"
    steps += " start=c k=16 payload-stop k=32 payload-start k=64 stop k=128"
    machine.measure(steps, mode)
    expected = {"": 162, "a": 1, "b": 12, "b/(unnamed)": 4, "c": 16, "(unnamed)": 64}
    assert machine.values(by="region") == expected


def test_a_visit_with_no_launch_reads_zero(machine):
    machine.measure("push=a k=5 pop push=a pop push=a k=3 pop", "--per region")
    assert machine.sequence() == [5, 0, 3]


@in_every_mode
def test_a_thread_with_no_region_works_for_the_one_that_has(machine, mode):
    steps = "ready push=backward k=1 thread ( k=2 ) join pop"
    machine.measure(steps, mode)
    assert machine.values(by="region") == {"backward": 3}
    assert [row["adopted"] for row in machine.report()["rows"]] == [1]


def test_strict_threads_adopt_nothing(machine):
    machine.measure("push=a k=1 thread ( k=2 ) join pop", "--strict-threads")
    assert machine.values() == {"a:bump": 1, "bump": 2}


def test_nothing_is_adopted_when_two_threads_have_regions(machine):
    machine.measure(
        "push=a k=1 thread ( push=b k=2 post=1 await=2 pop ) await=1 thread ( k=4 post=2 ) join pop"
    )
    assert machine.values() == {"a:bump": 1, "b:bump": 2, "bump": 4}


def test_overlapping_regions_on_one_device_are_shared(machine):
    machine.measure("push=a k=1 thread ( push=b k=2 pop ) join pop push=c k=4 pop", "--per region")
    assert machine.values() == {"a": (3, "shared"), "b": (3, "shared"), "c": 4}


def test_eight_threads_start_cuda_at_once(machine):
    threads = [f"thread ( await=1 push=t{n} times=20 ( k={n} ) pop )" for n in range(1, 9)]
    machine.measure(" ".join(threads) + " post=1 join")
    assert machine.values() == {f"t{n}:bump": 20 * n for n in range(1, 9)}


def test_stray_ends_and_a_region_left_open_get_one_warning_each(machine):
    result = machine.measure("k=1 end end begin=a thread ( end ) join k=2", "--per region")
    assert result.times_said("had not begun") == result.times_said("still open at exit") == 1
    assert machine.values() == {"": 1, "a": 2}


@pytest.mark.fake_only
class TestOnTheFake:
    def test_a_region_on_one_device_adopts_nothing_on_another(self, machine):
        machine.measure("dev=0 push=a k=1 thread ( dev=1 k=2 ) join pop", FAKE_GPUS="GH100,GH100")
        assert machine.values() == {"a:bump": 1, "bump": 2}

    def test_regions_on_two_devices_are_both_exact(self, machine):
        steps = "dev=0 push=a k=1 thread ( dev=1 push=b k=2 pop ) join k=4 pop"
        machine.measure(steps, "--per region", FAKE_GPUS="GH100,GA100")
        assert machine.values() == {"a": 5, "b": 2}

    def test_a_threads_open_region_ends_with_it(self, machine):
        result = machine.measure("thread ( push=a k=1 ) join k=2")
        assert machine.values() == {"a:bump": 1, "bump": 2}
        assert result.times_said("a thread ended") == 1

    def test_nesting_beyond_the_limit_counts_in_the_deepest_region(self, machine):
        result = machine.measure("times=300 ( push=a ) k=1 times=299 ( pop ) k=2 pop k=4")
        assert machine.values() == {"/".join(["a"] * 256) + ":bump": 1, "a:bump": 2, "bump": 4}
        assert result.times_said("256 deep") == 1

    def test_the_time_in_a_user_range_is_an_estimate(self, machine):
        steps = scene("k=5 capture k=1 captured graph k=5")
        machine.nvcd_run(f"--engine range -e {DURATION}", steps)
        assert machine.sequence(DURATION) == [2050, (8010, "estimated"), (8050, "estimated")]

    def test_a_filtered_region_reads_missing_and_not_zero(self, machine):
        result = machine.measure(
            f"push=x k=1 pop begin=a k=5 end read={WARPS}", "--region-exclude a"
        )
        assert "read nan missing" in result.out
