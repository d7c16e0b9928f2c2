"""ncu's NVTX filters and --kernel-id, and filters that match nothing."""

import csv
import shlex

import pytest
from harness import HOOK, WARPS, scene

RANGES = (
    "k=1 push=warmup k=2 pop push=step1 k=3 push=a k=4 push=x k=5 push=b k=6 pop pop"
    " push=b k=7 pop pop pop push=a k=8 domain=send k=9 undomain pop"
    " start=job k=10 stop push=mystep push=c[0] k=11 pop pop"
)
LAUNCHES = "k=1 k=5 k=2 k=1 k=2 name=_Z4gemmIfEvPT_ k=3 name=_Z4gemmIdEvPT_ k=3 k=4"
CASES = [
    (RANGES, "--nvtx-include regex:step.*/", [3, 4, 5, 6, 7, 11]),
    (RANGES, "--nvtx-include regex:^step.$/", [3, 4, 5, 6, 7]),
    (RANGES, "--nvtx-exclude regex:warm.*/", [1, *range(3, 12)]),
    (RANGES, "--nvtx-include a/", [4, 5, 6, 7, 8, 9]),
    (RANGES, "--nvtx-include a/b", [7]),
    (RANGES, "--nvtx-include a/*/b", [6, 7]),
    (RANGES, "--nvtx-include a/+/b", [6]),
    (RANGES, "--nvtx-include [a", [8, 9]),
    (RANGES, "--nvtx-include a]", [4, 8, 9]),
    (RANGES, "--nvtx-include [step1/*/x]", [5]),
    (RANGES, "--nvtx-include a/ --nvtx-exclude b]", [4, 5, 8, 9]),
    (RANGES, "--nvtx-include library@send/", [9]),
    (RANGES, "--nvtx-include regex:lib.*@s[a-z]nd/", [9]),
    (RANGES, "--nvtx-include job --nvtx-include warmup/", [2, 10]),
    (RANGES, r"--nvtx-include 'c\[0\]/'", [11]),
    (LAUNCHES, "--kernel-id ::bump:2", [5]),
    (LAUNCHES, "--kernel-id :::1", [1, 3]),
    (LAUNCHES, "--kernel-id :::1 --kernel-name-base demangled", [1, 3, 3]),
    (LAUNCHES, "--kernel-id ::regex:^ge:", [3, 3, 4]),
    (LAUNCHES, "--kernel-id :::2|3 -c 2", [5, 2]),
]
EACH_CASE = pytest.mark.parametrize(("steps", "flags", "warps"), CASES, ids=[it[1] for it in CASES])


def unmatched(result):
    return [line.removeprefix("nvcd: ") for line in result.said() if "matched no" in line]


@pytest.mark.fake_only
@EACH_CASE
def test_the_launches_that_a_filter_selects(machine, steps, flags, warps):
    result = machine.measure(steps, f"--nvtx {flags}")
    assert (machine.sequence(), unmatched(result)) == (warps, [])


@pytest.mark.gpu_only
@EACH_CASE
def test_the_same_line_selects_the_same_under_ncu(machine, steps, flags, warps):
    program = scene(steps)
    line = f"--nvtx {flags} --metrics {WARPS} --csv --log-file out.csv --clock-control none"

    def selected_by(command):
        machine.run([command, *shlex.split(line), *program], timeout=120)
        lines = (machine.folder / "out.csv").read_text().splitlines()
        rows = csv.DictReader(it for it in lines if it.startswith('"'))
        return [float(row["Metric Value"]) for row in rows]

    assert selected_by("nvcd-run") == selected_by("ncu")


@pytest.mark.fake_only
class TestOnTheFake:
    def test_kernel_id_goes_with_a_skip_which_ncu_refuses(self, machine):
        machine.measure(LAUNCHES, "--kernel-id :::2|3 -s 1 -c 2")
        assert machine.sequence() == [2, 3]

    @pytest.mark.parametrize(
        ("flags", "warning"),
        [
            ("--nvtx-exclude warmpu/", "`warmpu/` matched no region. The nearest are `warmup/`, "),
            ("--nvtx-include library@send", "The nearest are `library@send/`, "),
            (
                "--nvtx-include a/ --nvtx-include jbo",
                "`jbo` matched no region. The nearest are `job`",
            ),
            (
                "--region-exclude step",
                "`step` matched no region. The nearest are `step1`, `mystep`",
            ),
            ("-k bmp --region-include a", "-k `bmp` matched no kernel. The nearest are `bump`"),
            ("--kernel-exclude regex:^u", "--kernel-exclude `regex:^u` matched no kernel"),
            ("--kernel-id ::bmp:1", "--kernel-id `bmp` matched no kernel"),
            ("--kernel-id ::bump:12", "--kernel-id `::bump:12` matched no launch"),
            ("-s 11", "-s `11` matched no launch"),
        ],
    )
    def test_a_filter_that_matched_nothing_is_named(self, machine, flags, warning):
        [said] = unmatched(machine.measure(RANGES, flags))
        assert warning in said
        assert said in machine.report()["notes"]

    def test_under_a_bare_preload(self, machine):
        result = machine.run(scene("k=1"), LD_PRELOAD=HOOK, NVCD_NVTX_INCLUDE="a/")
        assert unmatched(result) == ["--nvtx-include `a/` matched no region: no launch was in any"]

    def test_when_the_program_is_killed(self, machine):
        [said] = unmatched(machine.measure(RANGES, "-c 2 --kill --kernel-exclude bmp"))
        assert "`bmp` matched no kernel" in said

    def test_a_start_end_range_has_its_domain(self, machine):
        machine.measure(
            "start=a k=1 stop payload-start k=2 payload-stop", "--nvtx-include regex:library@.*"
        )
        assert machine.sequence() == [2]

    def test_per_region(self, machine):
        machine.measure(RANGES, "--per region --nvtx-include a/*/b")
        assert machine.sequence() == [6, 7]

    def test_a_baseline_has_the_filter_under_one_name(self, machine):
        machine.measure(RANGES, "--nvtx-include a/")
        assert machine.report()["filters"] == {"region-include": "a/"}

    @pytest.mark.parametrize(
        ("flags", "message"),
        [
            ("--kernel-id 1:7:bump:2", "by context or stream"),
            ("--kernel-id bump", "must be ::NAME:N"),
            ("--kernel-id :::(", "bad regular expression"),
            ("--kernel-id :::1 --per region", "counted whole"),
            ("--nvtx-include regex:(/", "bad regular expression"),
        ],
    )
    def test_a_bad_filter(self, machine, flags, message):
        assert message in machine.nvcd_run(flags, ["true"], 125).err

    def test_kernels_in_graphs_have_no_number(self, machine):
        result = machine.measure("capture k=1 captured graph k=2", "--kernel-id :::1")
        assert result.times_said("does not number the kernels in graphs") == 1
        assert machine.sequence() == [2]
