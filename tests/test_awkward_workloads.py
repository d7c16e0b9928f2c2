"""Real programs of the kinds that profilers hang, crash or mislead, on an H100 or H200."""

import re
import statistics

import pytest
from harness import DURATION, ENGINES, MODES, PATCHED, WARPS, compiled, known, script
from test_workloads import number, under_ncu

pytestmark = pytest.mark.gpu_only

REPLAY = f"-e {WARPS},{PATCHED}"
EVERY_MODE = [*(f"{mode} -e {WARPS}" for mode in MODES), REPLAY, "--per line", "--timeline"]
# These run each kernel to its end inside its launch.
BLOCKING = [f"--engine range --per launch -e {WARPS}", REPLAY]
CASES = "pdl cluster memory callback longname update cond cdp devgraph greenstream greenctx"


def awkward(machine, flags, cases, status=0, **env):
    program = compiled("awkward", *cases.split())
    return machine.nvcd_run(f"--no-check {flags}", program, status, **env)


@pytest.mark.parametrize("mode", EVERY_MODE)
def test_no_case_is_harmed(machine, mode):
    out = awkward(machine, mode, CASES).out
    for case in ["waitvalue", *["persistent"] * (mode not in BLOCKING)]:
        out += awkward(machine, f"{mode} --wait 0.5", case).out
    assert "greenctx=81" in out and "gate=30" in out
    assert not re.search("WRONG|DEADLOCK", out), out


def test_a_resident_kernel_is_named_with_its_cure(machine):
    # The program's own watchdog lets the kernel go after 4 s.
    result = awkward(machine, f"--engine range -e {WARPS}", "persistent")
    assert result.times_said("--kernel-exclude 'resident'") == 1
    result = awkward(machine, f"-e {WARPS}", "persistent")
    assert ("DEADLOCK" in result.out, result.times_said("as a resident kernel does")) == (False, 1)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("loading", ["LAZY", "EAGER"])
def test_device_launch_code_that_is_only_linked(machine, loading, engine):
    awkward(machine, f"{engine} -e {WARPS}", "", CUDA_MODULE_LOADING=loading)
    assert machine.sequence() == [1, 2]


def test_children_are_added_to_their_parent_as_by_ncu(machine):
    expected = [it[2] for it in under_ncu(machine, WARPS, compiled("awkward", "cdp"))]
    for engine in ENGINES:
        awkward(machine, f"{engine} -e {WARPS}", "cdp")
        assert machine.sequence() == expected


@pytest.mark.parametrize("mode", ["--per line", "--timeline"])
def test_a_mode_that_cannot_see_children_says_so(machine, mode):
    awkward(machine, mode, "cdp")
    rows = [it for it in machine.rows() if it["kernel"] == "forget"]
    assert rows and all(it["quality"] != "exact" and "launch" in it["reason"] for it in rows)
    assert any(it["quality"] == "exact" for it in machine.rows() if it["kernel"] == "after")


@pytest.mark.parametrize("engine", ENGINES)
def test_a_kernel_that_faults(machine, engine):
    result = awkward(machine, f"{engine} -e {WARPS}", "illegal", 3)
    assert (result.out, machine.sequence()) == ("launch=0 sync=700\n", [1, 18, 18, 18])
    assert result.times_said("the program's kernel `bad`") > 0


def microseconds(result):
    return [float(it) for it in re.findall(r"[\d.]+", result.out.partition("microseconds")[2])]


@pytest.mark.parametrize(
    ("program", "tolerance"),
    [(lambda: known("timed 200"), 0.3), (lambda: script("autotune.py", "triton"), 0.2)],
    ids=["events", "triton"],
)
def test_a_program_sees_its_own_timings(machine, program, tolerance):
    native = microseconds(machine.run(program()))
    assert len(native) > 1
    assert microseconds(machine.nvcd_run("", program())) == pytest.approx(native, rel=tolerance)


def test_xlas_delay_kernel_never_times_out(machine):
    result = machine.nvcd_run("", script("autotune.py", "jax"), timeout=120)
    assert "Delay kernel timed out" not in result.err
    rows = [it for it in machine.rows("launch") if it["metric"] == "time"]
    delays = [float(it["value"] or 0) for it in rows if "Delay" in it["kernel"]]
    # It gives up after 0.1 s.
    assert delays and max(delays) < 50e6, result.err


def test_a_short_kernels_time_agrees_with_ncu(machine):
    program = known("storm 20")
    expected = statistics.median(it[2] for it in under_ncu(machine, DURATION, program))
    machine.nvcd_run("", program)
    times = machine.sequence("time")
    # On an H200 the sampler reads a quarter of a microsecond more than ncu's 1.6 us.
    card = machine.report()["processes"][0]["devices"][0]["name"]
    tolerance = 0.2 if "H200" in card else 0.15
    assert statistics.median(map(number, times)) == pytest.approx(expected, rel=tolerance)
    # The first launch after sampling starts does not hold the 70 us of loading the context.
    assert number(times[0]) < expected + 10_000
