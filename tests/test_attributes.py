"""What a launch and a device tell for free."""

import csv
import itertools
import json
import sys

import pytest
from harness import ENGINES, ROOT, WARPS, built, fetched, known, scene, value

REGISTERS = "launch__registers_per_thread"
SMS = "device__attribute_multiprocessor_count"
LIMITS = [f"launch__occupancy_limit_{it}" for it in ["registers", "shared_mem", "warps", "blocks"]]
ALLOCATED = "launch__shared_mem_per_block_allocated"
OCCUPANCY = "sm__maximum_warps_per_active_cycle_pct"
WAVES = "launch__waves_per_multiprocessor"


def kernels(wishes):
    return [sys.executable, ROOT / "tests/programs/resources.py", *wishes.split()]


def by_metric(rows):
    return {row["metric"]: value(row) for row in rows}


@pytest.mark.fake_only
@pytest.mark.parametrize("way", [*ENGINES, "--timeline"])
def test_a_kernels_attributes_are_not_added_up(machine, way):
    machine.nvcd_run(f"{way} --set launch -m {SMS}", kernels("212,4096,100,256 " * 3))
    found = by_metric(machine.rows())
    del found["time"]
    assert found == {
        "block_size": 256,
        "registers": 212,
        "shared_memory": 4196,
        "waves": 2,
        "occupancy_limit": 12.5,
        "blocks_by_registers": 1,
        "blocks_by_shared": 44,
        "blocks_by_warps": 8,
        "blocks_at_most": 32,
        SMS: 132,
    }
    assert machine.report()["complete"]


@pytest.mark.fake_only
def test_the_limits_are_those_of_nvidias_calculator(machine):
    choices = [[16, 33, 64, 65, 168, 255], [0, 1000], [0, 129, 40000], [1, 96, 160, 256]]
    wishes = [",".join(map(str, it)) for it in itertools.product(*choices)]
    headers = f"-isystem{fetched('headers')}/include"
    calculator = built("occupancy", "c++", ["tests/programs/occupancy.cpp"], headers)
    lines = machine.run([calculator, *wishes]).out.splitlines()
    names = [*LIMITS, ALLOCATED]
    machine.nvcd_run(f"-m {','.join(names)}", kernels(" ".join(wishes)))
    ours = zip(*map(machine.sequence, names), strict=True)
    assert list(ours) == [tuple(map(int, line.split())) for line in lines]


@pytest.mark.fake_only
def test_a_thread_has_16_registers_at_least_as_in_ncu(machine):
    machine.nvcd_run(f"-m {REGISTERS}", kernels("8,0,0,64 14,0,0,64 18,0,0,64"))
    assert machine.sequence(REGISTERS) == [16, 16, 18]


@pytest.mark.fake_only
def test_launches_that_differ_give_an_estimate_and_each_its_own_value(machine):
    machine.nvcd_run(f"-m {REGISTERS},launch__block_size", kernels("32,0,0,64 64,0,0,64"))
    found = by_metric(machine.rows())
    assert found == {REGISTERS: (48, "estimated"), "launch__block_size": 64}
    assert machine.sequence(REGISTERS) == [32, 64]


@pytest.mark.fake_only
@pytest.mark.parametrize("way", [*ENGINES, "--timeline"])
def test_a_graphs_kernels_have_attributes_and_the_graph_only_its_devices(machine, way):
    flags = f"{way} --graphs nodes -m {REGISTERS},{SMS},{WARPS}"
    machine.nvcd_run(flags, kernels("graph 40,0,0,32 72,0,0,64"))
    nodes = machine.rows("launch", flags=f"--graphs nodes -m {REGISTERS}")
    assert [value(row) for row in nodes] == [40, 72] * 3
    whole = by_metric(machine.rows())
    assert (whole[REGISTERS], whole[SMS]) == ("missing", 132)


def residencies(machine):
    records = map(json.loads, machine.files()[0].read_text().splitlines())
    return [it["residency"] for it in records if "residency" in it]


@pytest.mark.fake_only
@pytest.mark.parametrize("way", [*ENGINES, "--timeline", "--budget 100%"])
@pytest.mark.parametrize("graph", ["", "graph"])
def test_any_run_stores_what_limits_each_functions_occupancy(machine, way, graph):
    wishes = "212,0,0,256 32,4096,40000,64 16,0,0,32 32,0,0,256"
    machine.nvcd_run(f"{way} -e {WARPS}", kernels(f"{graph} {wishes}"))
    names = ["registers", "shared", "threads", "occupancy", "limit"]
    assert [[it[name] for name in names] for it in residencies(machine)] == [
        [212, 0, 256, 12.5, "registers"],
        [32, 44096, 64, 15.625, "shared_memory"],
        [16, 0, 32, 50, "block_size"],
        [32, 0, 256, 100, "block_size"],
    ]


@pytest.mark.fake_only
def test_a_verdict_names_that_limit_unless_functions_of_one_name_differ(machine):
    idle = ",".join(f"{it}=0*{WARPS}" for it in ["dram_share", "issue_share", "tensor_share"])
    flags = f"--engine range -m time,{idle},occupancy=12+0*{WARPS}"

    def causes(by):
        return [row["verdict"]["because"].partition(", ")[2] for row in machine.report(by)["rows"]]

    machine.nvcd_run(flags, kernels("212,0,0,256"))
    assert causes("kernel") == ["by registers"]
    machine.nvcd_run(flags, kernels("212,0,0,256 16,0,48000,256"))
    assert causes("kernel") == [""]
    assert causes("shape") == causes("launch") == ["by registers", "by shared memory"]


def test_that_is_stored_once_and_not_for_regions(machine):
    machine.measure("times=20 ( k=1 k=7 )")
    assert len(residencies(machine)) == 1
    machine.measure("k=1", "--per region")
    assert residencies(machine) == []


def test_attributes_work_in_formulas_and_the_grids_size_stays_a_count(machine):
    formula = f"each={WARPS}*32/launch__block_size"
    machine.nvcd_run(f"-m {formula},LAUNCH__GRID_SIZE,regex:^launch__block_dim", scene("k=3 k=5"))
    found = by_metric(machine.rows())
    assert [found[it] for it in ["each", "LAUNCH__GRID_SIZE", "launch__block_dim_x"]] == [8, 8, 32]


def test_a_region_has_no_launch_attribute(machine):
    machine.measure("push=a k=3 pop", f"--per region -m {OCCUPANCY}")
    assert by_metric(machine.rows("region")) == {WARPS: 3, OCCUPANCY: "missing"}


def test_a_timeline_with_the_grids_size_is_whole(machine):
    machine.measure("k=3", "--timeline -m launch__grid_size")
    assert machine.report()["complete"]
    assert machine.run("nvcd-report run --format trace").err == ""


def test_attributes_are_listed_and_suggested(machine):
    assert WAVES in machine.run("nvcd-info --list waves").out
    assert WAVES in machine.nvcd_run("-m launch__wave_per_multiprocessor", ["true"], 125).err


@pytest.mark.gpu_only
def test_attributes_equal_ncus(machine):
    names = [REGISTERS, OCCUPANCY, ALLOCATED, LIMITS[0], *LIMITS[2:], SMS]
    program, metrics = known("vecadd 100000"), ",".join(names)
    machine.nvcd_run(f"-m {metrics}", program)
    flags = ["--clock-control", "none", "--csv", "--print-units", "base", "--metrics", metrics]
    lines = machine.run(["ncu", *flags, *program]).out.splitlines()
    theirs = csv.DictReader(line for line in lines if line.startswith('"'))
    figures = {it["Metric Name"]: float(it["Metric Value"].replace(",", "")) for it in theirs}
    assert by_metric(machine.rows("launch")) == figures
