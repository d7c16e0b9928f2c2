"""Where real programs' launches come from, and the time between them, beside torch.profiler."""

import json
from collections import Counter

import pytest
from harness import ROOT, WARPS, compiled, script

pytestmark = pytest.mark.gpu_only


def profiled(machine, *arguments):
    return json.loads(machine.run(script("profiled.py", *arguments)).out.splitlines()[-1])


@pytest.mark.parametrize("way", ["eager", "graph"])
def test_each_up_module_reads_its_weights(machine, way):
    flags = "--stacks --graphs nodes --profile-from-start off -m dram_read"
    machine.nvcd_run(flags, script("decode.py", "2", way))
    read = {row["module"]: float(row["value"]) for row in machine.rows("module")}
    assert [read[f"{n}.up"] / 2 for n in range(16)] == pytest.approx([58.72e6] * 16, rel=0.03)
    assert all(row["caller"].startswith("decode.py:") for row in machine.rows("caller"))


def test_a_training_steps_launches_have_their_origins(machine):
    machine.nvcd_run("--stacks", script("profiled.py", "train", "3"))

    def rows(by):
        return machine.rows(by, flags="--region steps -m time")

    time = {(it["caller"], it["backward"]): float(it["value"]) for it in rows("caller")}
    known = {place: it for place, it in time.items() if place[0].startswith("train.py:")}
    assert sum(known.values()) >= 0.95 * sum(time.values())
    in_modules = Counter()
    for row in rows("module"):
        if row["module"] and row["depth"] == "0":
            in_modules[row["backward"]] += float(row["value"])
    assert in_modules["true"] > in_modules["false"] > 0.25 * sum(time.values())

    launches = Counter()
    for row in rows("op"):
        launches[row["op"]] += int(row["launches"])
    assert launches == profiled(machine, "train", "3", "ops")


def test_a_cuda_programs_launches_have_their_lines(machine):
    machine.nvcd_run(f"--stacks -e {WARPS}", compiled("planted"))
    source = (ROOT / "tests/workloads/planted.cu").read_text().splitlines()
    launching = {f"planted.cu:{n}" for n, text in enumerate(source, 1) if "<<<" in text}
    callers = {row["caller"] for row in machine.rows("caller")}
    assert len(callers) >= 3
    assert callers <= launching


@pytest.mark.parametrize("program", ["train", "decode"])
def test_a_timelines_busy_share(machine, program):
    machine.nvcd_run("--timeline", script("profiled.py", program, "20"))
    [steps] = [it for it in machine.report()["wall_time"] if it["region"] == "steps"]
    busy = steps["kernels"] + steps["copies"]
    own, theirs = 100 * busy / (busy + steps["idle"]), profiled(machine, program, "20", "busy")
    print(f"{program}: busy for {own:.1f}%, and {theirs:.1f}% under torch.profiler")
    assert own == pytest.approx(theirs, abs=5)
