"""Choosing what to measure, and accounting for the rest."""

import pytest
from harness import scene

STEPS = "k=1 name=_Z4gemmIfEvPT_ k=2 push=a k=3 push=b k=4 pop pop"
STEPS += " name=bump profile=1 k=5 profile=0 k=6"


@pytest.mark.fake_only
@pytest.mark.parametrize(
    ("flags", "env", "measured"),
    [
        ("-k gemm", {}, [2, 3, 4]),
        ("-k gem", {}, []),
        ("-k regex:^b", {}, [1, 5, 6]),
        ("-k 'regex:gemm<float>' --kernel-name-base demangled", {}, [2, 3, 4]),
        ("-k regex:^_Z4 --kernel-name-base mangled", {}, [2, 3, 4]),
        ("--kernel-exclude regex:mm", {}, [1, 5, 6]),
        ("-s 1 -c 2", {}, [2, 3]),
        ("-k bump -s 1 -c 1", {}, [5]),
        ("--profile-from-start off", {}, [5]),
        ("--nvtx --nvtx-include a/", {}, [3, 4]),
        ("--region-include a --region-exclude a/b", {}, [3]),
        ("", {"START_GRID_NUM": 1, "END_GRID_NUM": 3}, [2, 3]),
        ("", {"DYNAMIC_KERNEL_LIMIT_START": 2, "DYNAMIC_KERNEL_LIMIT_END": 3}, [2, 3]),
        ("", {"ACTIVE_FROM_START": 0}, [5]),
    ],
)
def test_filters(machine, flags, env, measured):
    machine.measure(STEPS, flags, **env)
    assert machine.sequence() == measured
    launches = machine.report()["launches"]
    assert (launches["seen"], launches["filtered"]) == (6, 6 - len(measured))


def test_kill_ends_the_program_after_the_window(machine):
    result = machine.measure("k=1 k=2 k=3 say=later", "-c 2 --kill")
    assert (machine.sequence(), result.out) == ([1, 2], "")
    assert machine.report()["complete"]


def test_sampled_totals_are_scaled_for_each_shape(machine):
    machine.measure("times=100 ( k=2 ) times=20 ( k=7 )", "--sample 4")
    assert machine.values() == {"bump": (340, "estimated")}
    assert machine.sequence() == [2] * 25 + [7] * 5


@pytest.mark.fake_only
class TestOnTheFake:
    def test_first_launches_of_each_shape(self, machine):
        result = machine.measure("times=10 ( k=2 k=7 )", "--first 2")
        assert machine.sequence() == [2, 7, 2, 7]
        assert machine.values() == {"bump": (90, "estimated")}
        assert "20 launches: 4 measured, 16 between samples" in result.err

    def test_sampling_per_region_takes_whole_visits(self, machine):
        machine.measure("times=6 ( push=a k=1 k=2 pop )", "--per region --sample 3")
        assert (machine.sequence(), machine.values()) == ([3, 3], {"a": (18, "estimated")})

    def test_each_generation_has_its_own_plan(self, machine):
        machine.nvcd_run("", scene("dev=0 k=1 dev=1 k=2"), FAKE_GPUS="GH100,GA100")
        assert machine.values("instructions") == {"bump": 36}

    def test_devices_keep_their_uuid_under_any_numbering(self, machine):
        machine.env["FAKE_GPUS"] = "GH100,GA100,AD102"
        machine.measure("dev=0 k=1 dev=2 k=2", "--devices 2")
        [row] = machine.rows("launch")
        machine.measure(
            "dev=0 k=4 dev=1 k=8", f"--devices {row['device']}", CUDA_VISIBLE_DEVICES="2,0"
        )
        assert (row["value"], machine.sequence()) == ("2", [4])

    def test_the_summary_says_if_nothing_ran(self, machine):
        assert "no kernel ran" in machine.measure("ready").err
        assert "hook never loaded" in machine.nvcd_run("", ["true"]).err
        machine.nvcd_run("--strict", ["true"], 125)
