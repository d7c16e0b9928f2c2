"""Verdicts on kernels whose limit is known, on an H100 or H200."""

import re

import pytest
from harness import ROOT, compiled, known, script
from test_workloads import under_ncu

pytestmark = pytest.mark.gpu_only

OF_PEAK = "throughput.avg.pct_of_peak_sustained_elapsed"
UNITS = {"memory": f"dram__{OF_PEAK}", "l2": f"lts__{OF_PEAK}", "l1": f"l1tex__{OF_PEAK}"}


def known_limits():
    table = (ROOT / "tests/workloads/README.md").read_text().split("## bottlenecks.cu")[1]
    rows = re.findall(r"^\| ([a-z0-9]+) \| (.*) \|$", table.split("##")[0], re.MULTILINE)
    return {kernel: bound for bound, kernels in rows for kernel in kernels.split(", ")}


def verdicts(machine, flags, program):
    machine.nvcd_run(f"{flags} --kernel-exclude fill", program)
    return {row["kernel"]: row["verdict"] for row in machine.report()["rows"]}


@pytest.mark.parametrize("flags", ["", "--set limits"])
def test_each_kernel_with_a_known_limit_gets_its_verdict(machine, flags):
    found = verdicts(machine, flags, compiled("bottlenecks"))
    assert {kernel: it["bound"] for kernel, it in found.items()} == known_limits()
    assert found["many_regs"]["because"].endswith("by registers")
    assert "special functions" in found["sfu_bound"]["because"]


def test_the_shares_that_decide_are_near_ncus(machine):
    found = verdicts(machine, "", compiled("bottlenecks"))
    figures = under_ncu(machine, ",".join(UNITS.values()), compiled("bottlenecks"))
    theirs = {(kernel, metric): value for kernel, metric, value in figures}
    limited = {kernel: UNITS[bound] for kernel, bound in known_limits().items() if bound in UNITS}
    own = {kernel: int(re.findall(r"(\d+)%", found[kernel]["because"])[0]) for kernel in limited}
    assert own == pytest.approx({it: theirs[it, unit] for it, unit in limited.items()}, abs=10)


def test_a_product_on_one_sm_lacks_blocks(machine):
    verdict = verdicts(machine, "-k one_block", script("one_block.py"))["one_block"]
    assert (verdict["bound"], verdict["unweighed"]) == ("grid", [])


def test_a_kernel_can_reach_the_roof_of_fp32(machine):
    machine.nvcd_run("--set roofline", known("peak 3"))
    found = {row["metric"]: float(row["value"] or 0) for row in machine.rows()}
    assert found["fp32_rate"] > 0.85 * found["fp32_peak"]
