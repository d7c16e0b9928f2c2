"""What a table says beside its values."""

import re

import pytest
from harness import ENGINES, EXAMPLES, RECORDED, WARPS, scene

pytestmark = pytest.mark.fake_only


def table(machine, flags="", run="run"):
    return machine.run(f"nvcd-report '{run}' {flags}", COLUMNS=250).out


def cells(line):
    return re.split(r"\s{2,}", line.strip())


def test_each_kernel_has_its_share_of_the_whole_run_and_its_mean(machine):
    # The fake takes 2 us, and 10 ns for each warp.
    machine.nvcd_run("--engine range -m time", scene("name=a k=100 k=300 name=b k=9000"))
    heading, row = map(cells, table(machine, "-k a").splitlines()[:2])
    assert [row[heading.index(it)] for it in ["share", "each", "time"]] == [
        "8.0%",
        "4 us",
        "8 us",
    ]


def test_the_three_kernels_most_worth_work_end_the_table(machine):
    found = table(machine, run=RECORDED / "train").partition("Most worth working on:\n")[2]
    gains = [int(it) for it in re.findall(r"at most (\d+)% of the GPU's time", found)]
    assert (len(gains), sorted(gains, reverse=True)) == (3, gains)
    # Its products are the longest kernels, but are near their peak.
    assert "nvjet" not in found


def test_a_kernel_in_a_graph_is_not_told_to_use_one(machine):
    found = table(machine, run=EXAMPLES / "decode").partition("Most worth working on:\n")[2]
    assert "Fuse it with its neighbours.\n" in found
    assert "CUDA graph" not in found


def test_a_real_runs_modules_and_lines(machine):
    ups = {it["module"]: it for it in machine.rows("module", EXAMPLES / "decode", "-m dram_read")}
    assert float(ups["3.up"]["value"]) / 22 == pytest.approx(58.72e6, rel=0.03)
    callers = {it["caller"] for it in machine.rows("caller", EXAMPLES / "train")}
    assert {"train.py:20"} < callers and all(it.startswith("train.py:") for it in callers)


def test_the_command_that_looks_closer_works(machine):
    program = scene("name=_Z4slowPf k=100000")
    said = machine.nvcd_run("", program).err
    [flags] = re.findall(r"Look closer: nvcd-run (.*) -- PROGRAM", said)
    machine.nvcd_run(flags, program)
    [row] = machine.report()["rows"]
    assert (row["kernel"], row["verdict"]["unweighed"]) == ("slow(float*)", [])


def test_a_table_says_which_time_it_shows(machine):
    assert "each kernel run alone" in table(machine, run=RECORDED / "mixed")
    assert "as in the program" in table(machine, run=RECORDED / "timeline")


def test_kernels_are_never_cut_to_one_name(machine):
    long = "x" * 60
    names = [f"{long}a{long}", f"{long}b{long}", "_Z1fi", "_Z1ff"]
    machine.measure(" ".join(f"name={it} k=1" for it in names))
    shown = [cells(line)[0] for line in table(machine).splitlines()[1:5]]
    assert len(set(shown)) == 4
    assert {"f[int]", "f[float]"} < set(shown)


def test_stalls_come_largest_first(machine):
    machine.nvcd_run("--set stalls", scene("k=1"))
    text = machine.run("nvcd-report run", COLUMNS=60).out
    stalls = [float(it.replace(",", "")) for it in re.findall(r"stalled_\w+ +([\d.,]+)%", text)]
    assert (len(set(stalls)) > 3, stalls) == (True, sorted(stalls, reverse=True))


@pytest.mark.parametrize("by", ["kernel", "launch"])
def test_a_set_says_what_a_division_by_zero_means(machine, by):
    (machine.folder / "own.toml").write_text(
        f'[[metric]]\nname = "r"\nformula = "1 / ({WARPS} - {WARPS})"\nif_undefined = "no loads"'
    )
    machine.nvcd_run(f"--set own.toml -m 'twice=2*r,plain=1/(0*{WARPS})'", scene("k=1"))
    reasons = [it["reason"] for it in machine.rows(by)]
    assert reasons == ["no loads", "no loads", "its formula divides by zero"]


def test_a_row_that_hides_very_different_launches_can_be_split(machine):
    machine.measure("k=1 k=9000 k=1 name=even k=1 k=2", "-m time")
    assert "launches of bump differ 46 times in length by shape. nvcd-report --by" in table(machine)
    rows = [it for it in machine.rows("shape") if it["metric"] == WARPS]
    assert [[it[key] for key in ["kernel", "grid", "block", "value"]] for it in rows] == [
        ["bump", "1", "32", "2"],
        ["bump", "9000", "32", "9000"],
        ["even", "1", "32", "1"],
        ["even", "2", "32", "2"],
    ]
    assert cells(table(machine, "--by shape").splitlines()[1])[:3] == ["bump", "9000", "32"]
    assert "differ" not in table(machine, "--by shape")


@pytest.mark.parametrize("engine", ENGINES)
def test_functions_of_one_name_are_split_by_shape_alone(machine, engine):
    machine.measure("name=a k=2 k=2 name=a k=2 shared=4096 k=2", engine)
    assert machine.values() == {"a": 8}
    rows = [(it["function"], it["shared"], it["value"]) for it in machine.rows("shape")]
    assert rows == [("1", "0", "4"), ("2", "0", "2"), ("2", "4096", "2")]
    assert cells(table(machine, "--by shape").splitlines()[0])[3:5] == ["variant", "shared"]
