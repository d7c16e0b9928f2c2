"""Instruction counts, and the guilty source line."""

import re
import sys

import pytest
from harness import ROOT, cuda_program, known, scene

PLANTED = ROOT / "tests/workloads/planted.cu"
FAULTY = "name=clean k=64 name=strided k=2 name=divergent k=3 push=a name=conflict k=4 k=4 pop"


def findings(machine):
    """For each kind of fault, its lines from the worst: kernel, line and ratio."""
    found = [(it, row) for row in machine.report("line")["rows"] for it in row.get("findings", [])]
    ranked = {}
    for it, row in sorted(found, key=lambda pair: -pair[0]["waste"]):
        ranked.setdefault(it["kind"], []).append(
            (row["kernel"].split("(")[0], row["line"], it["ratio"])
        )
    return ranked


@pytest.mark.gpu_only
class TestOnAGpu:
    def test_vecadd(self, machine):
        machine.nvcd_run("--set instructions", known("vecadd 100000"))
        assert [float(row["value"]) for row in machine.rows()] == [98, 62_588, 2_002_816, 1_902_816]
        assert machine.run("nvcd-report run --format nvbit").out == (
            "kernel 0 - _Z6vecAddPdS_S_i - #thread-blocks 98, "
            "kernel instructions 62588, total instructions 62588\n"
        )
        machine.nvcd_run("--per line", known("vecadd 100000"))
        metrics = ["executions", "thread_instructions", "predicated_on", "global_sectors"]
        totals = [
            sum(float(it["value"]) for it in machine.rows("line") if it["metric"] == metric)
            for metric in metrics
        ]
        assert totals == [62_588, 2_002_816, 1_902_816, 75_000]
        assert "-lineinfo" in machine.run("nvcd-report run --by line").out

    def test_each_planted_line_comes_first_and_the_twins_are_clean(self, machine):
        machine.nvcd_run("--per line", [cuda_program("planted", [PLANTED], "-lineinfo")])
        lines = [
            n for n, text in enumerate(PLANTED.read_text().splitlines(), 1) if "// guilty" in text
        ]
        assert findings(machine) == {
            "sectors": [("strided_read", lines[0], 8)],
            "divergence": [("divergent_branch", lines[1], 1)],
            "conflicts": [("bank_conflict", lines[2], 32)],
        }

    def test_triton_and_library_kernels(self, machine):
        machine.nvcd_run("--per line", [sys.executable, ROOT / "tests/workloads/triton_add.py"])
        rows = machine.report("line")["rows"]
        assert {row["file"].split("/")[-1] for row in rows if row["kernel"] == "add_one"} == {
            "triton_add.py"
        }
        assert any("elementwise" in row["kernel"] and row["offset"] for row in rows)
        assert machine.report()["complete"]


def test_filters_regions_and_graphs(machine):
    steps = "k=1 name=other k=64 name=bump push=a k=1 k=1 pop capture k=8 captured graph k=1"
    machine.nvcd_run("--per line --kernel-exclude other --graphs whole", scene(steps))
    values = machine.values("executions")
    assert (values["a:bump"], values["graph 1"]) == (values["bump"], "missing")
    assert "other" not in values


def test_memory_does_not_grow_with_the_readings(machine):
    name = "long" * 250
    first, rest = (f"times={n} ( push=a k=1 pop ) show=VmRSS" for n in [500, 1500])
    out = machine.nvcd_run("--per line", scene(f"name={name} {first} {rest}")).out
    assert machine.report()["launches"]["measured"] == 2000
    before, after = map(int, re.findall(r"(\d+) kB", out))
    # CUPTI copies the name for each count of each instruction, which comes to over 30 MB here.
    assert after - before < 5000


@pytest.mark.fake_only
class TestOnTheFake:
    def test_the_worst_lines_are_ranked_and_explained(self, machine):
        machine.nvcd_run("--per line", scene(FAULTY))
        assert findings(machine) == {
            "sectors": [("strided", 10, 8)],
            "divergence": [("divergent", 11, 1)],
            "conflicts": [("conflict", 12, 32)],
        }
        table = machine.run("nvcd-report run --by line").out
        assert re.search(r"strided +kernel.cu:10 +56 +reads 8 times the sectors it needs", table)
        assert re.search(r"clean +192 +33.3% +33.3% +0.0% +0.0% +33.3% +0.0%", table)
        [row] = [
            it
            for it in machine.rows("line")
            if it["value"] == "256" and it["metric"] == "shared_wavefronts"
        ]
        assert (row["region"], row["file"], row["line"]) == ("a", "./kernel.cu", "12")

    def test_with_no_line_information_it_gives_offsets(self, machine):
        machine.nvcd_run("--per line", scene(FAULTY), FAKE_QUIRKS="no_lines")
        table = machine.run("nvcd-report run --by line").out
        assert "conflict+0x0020" in table
        assert "-lineinfo" in table

    def test_names_that_records_share_are_not_freed(self, machine):
        steps = scene("times=3 ( name=a k=1 name=b k=2 )")
        machine.nvcd_run("--per line", steps, FAKE_QUIRKS="shared_names")
        assert machine.values("executions") == {"a": 9, "b": 18}

    def test_sampled_lines_are_scaled(self, machine):
        machine.nvcd_run("--per line --sample 5", scene("times=10 ( k=2 )"))
        rows = [row for row in machine.rows("instruction") if row["metric"] == "executions"]
        assert [(row["offset"], row["value"], row["quality"]) for row in rows] == [
            (offset, "20", "estimated") for offset in ["0", "16", "32"]
        ]
        table = machine.run("nvcd-report run --by line").out
        assert re.search(r"bump +~60 +~33.3% +~33.3% +~0.0% +~0.0% +~33.3% +~0.0%", table)

    def test_lines_need_a_run_that_counted_them(self, machine):
        machine.measure("k=1")
        assert "--per line" in machine.run("nvcd-report run --by line", 2).err
        assert "--set instructions" in machine.run("nvcd-report run --format nvbit", 2).err

    def test_nvbits_line_and_variables(self, machine):
        machine.nvcd_run("--set instructions", scene("name=_Z1fi k=2 k=3"))
        own = machine.sequence("warp_instructions")
        assert machine.run("nvcd-report run --format nvbit").out.splitlines()[1] == (
            "kernel 1 - _Z1fi - #thread-blocks 3, "
            f"kernel instructions {own[1]:.0f}, total instructions {sum(own):.0f}"
        )
        env = {"MANGLED_NAMES": 0, "COUNT_WARP_LEVEL": 0, "EXCLUDE_PRED_OFF": 1, "END_GRID_NUM": 1}
        [line] = machine.run("nvcd-report run --format nvbit", **env).out.splitlines()
        assert line.startswith("kernel 0 - f(int) -")
        assert line.endswith(f"total instructions {machine.sequence('predicated_on')[0]:.0f}")
