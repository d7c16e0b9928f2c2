"""Known answers, and agreement with ncu, on an H100 or H200."""

import csv
import re
import signal
import sys
import time
from collections import Counter

import pytest
from harness import (
    CUDA_PROGRAMS,
    DURATION,
    ENGINES,
    HOOK,
    INSTRUCTIONS,
    ROOT,
    WARPS,
    cuda_program,
    known,
)

pytestmark = pytest.mark.gpu_only

DRAM_READ = "dram__bytes_read.sum"
FIVE = f"{WARPS},{INSTRUCTIONS},{DRAM_READ},dram__bytes_write.sum,{DURATION}"
THREAD_INSTRUCTIONS = "smsp__sass_thread_inst_executed.sum"
TRAIN = [sys.executable, ROOT / "tests/workloads/train.py"]
BUMP, COPY, FMA = (
    "bump(unsigned int*)",
    "copy16(float4 const*, float4*)",
    "fma_chain(float*, float, float)",
)
VECADD = "vecAdd(double*, double*, double*, int)"
# Each case with its status, and the instructions in each of its regions.
CASES = {
    "vecadd 100000": (0, {"": 62_588}),
    "storm 9": (0, {"": 7680}),
    "resident 9": (0, {"": 7680}),
    "mixed 4": (0, {"": 5 * (9_437_184 + 281_870_336)}),
    "graph 10": (0, {"": 76_800}),
    "threads 10": (0, {f"worker{t}": 960 * t for t in range(1, 5)}),
    "nvtx 10": (0, {"": 768, "step": 23_040, 'step/=halo, "x" <b>': 15_360}),
    "window 4": (0, {"": 7680}),
    "reset 4": (0, {"": 7680}),
    "children 4": (0, {"": 7680}),
    "killed 9": (-9, {"": 7680}),
}


def under_ncu(machine, metrics, program):
    """Each launch's kernel, metric and value."""
    flags = ["--clock-control", "none", "--cache-control", "none", "--csv", "--print-units", "base"]
    machine.run(
        ["ncu", *flags, "--log-file", "ncu.csv", "--metrics", metrics, *program], timeout=120
    )
    lines = [it for it in (machine.folder / "ncu.csv").read_text().splitlines() if it[:1] == '"']
    return [
        (row["Kernel Name"], row["Metric Name"], float(row["Metric Value"].replace(",", "")))
        for row in csv.DictReader(lines)
    ]


def number(value):
    return value[0] if isinstance(value, tuple) else value


def test_the_three_ways_in_agree_with_arithmetic_and_with_ncu(machine):
    ncu = [value for _, _, value in under_ncu(machine, DURATION, known("mixed 9"))]
    linked = cuda_program("linked", *CUDA_PROGRAMS["linked"])
    for way in ["nvcd-run", "preload", "linked"]:
        program, region = (linked, "main:") if way == "linked" else (known("")[0], "")
        machine.by_way(way, [program, "mixed", "9"], FIVE)
        assert machine.sequence(WARPS) == [524_288, 65_536] * 10
        assert machine.sequence(INSTRUCTIONS) == [9_437_184, 281_870_336] * 10
        assert machine.sequence(DRAM_READ)[::2] == pytest.approx([268_435_456] * 10, rel=0.01)
        expected = {region + COPY: sum(ncu[::2]), region + FMA: sum(ncu[1::2])}
        assert machine.values(DURATION) == pytest.approx(expected, rel=0.05)
        for case, kernel, counts in [
            ("vecadd 100000", VECADD, [3136, 62_588]),
            ("storm 0", BUMP, [64, 768]),
        ]:
            machine.by_way(way, [program, *case.split()], FIVE)
            assert [machine.values(it) for it in [WARPS, INSTRUCTIONS]] == [
                {region + kernel: it} for it in counts
            ]


def test_the_cpp_example_with_a_shared_runtime(machine):
    program = cuda_program("regions", *CUDA_PROGRAMS["regions"])
    assert machine.run([program], BENCH_EVENTS=WARPS).out == f"{WARPS} = 24576 warp\n"


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("case", CASES)
def test_every_case(machine, case, engine):
    status, expected = CASES[case]
    machine.nvcd_run(f"--no-check {engine} -e {INSTRUCTIONS}", known(case), status)
    assert machine.values(INSTRUCTIONS, "region") == expected


@pytest.mark.parametrize("way", ["replay", "rotate", "rerun"])
@pytest.mark.parametrize("case", CASES)
def test_every_case_in_two_passes(machine, case, way):
    status, expected = CASES[case]
    flags = f"--no-check -e {INSTRUCTIONS},{THREAD_INSTRUCTIONS} --passes {way}"
    machine.nvcd_run(flags, known(case), status)
    found = machine.values(INSTRUCTIONS, "region")
    if way == "rotate" or (case, way) == ("killed 9", "rerun"):
        # A region may be over before both passes have had a turn.
        assert any(row["value"] for row in machine.rows("region"))
        assert found.keys() == expected.keys()
        assert all(
            it == "missing" or number(it) == pytest.approx(expected[name])
            for name, it in found.items()
        )
    else:
        assert found == expected


def test_several_passes_agree_with_ncu(machine):
    names = [
        INSTRUCTIONS,
        THREAD_INSTRUCTIONS,
        "l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum",
        "smsp__inst_executed_op_branch.sum",
    ]
    ncu = under_ncu(machine, ",".join(names), known("mixed 1"))
    ncu = {name: [value for _, metric, value in ncu if metric == name] for name in names}
    for way in ["replay", "rerun"]:
        machine.nvcd_run(f"-e {','.join(names)} -m flop_count_sp --passes {way}", known("mixed 1"))
        assert {name: machine.sequence(name) for name in names} == ncu
        assert machine.sequence("flop_count_sp")[1] == 17_179_869_184
    machine.nvcd_run(f"-e {','.join(names)} --passes rotate", known("mixed 1000"))
    for name in names:
        totals = [number(it) for it in machine.values(name).values()]
        assert totals == pytest.approx([1001 * it for it in ncu[name][:2]], rel=0.01)


def test_every_counter_at_once(machine):
    machine.nvcd_run("-e ALL", known("vecadd 100000"), timeout=120)
    values = {row["metric"]: row["value"] for row in machine.rows()}
    assert (len(values), values["sm__inst_executed"]) == (3305, "62588")
    assert {name.split("__")[0] for name, it in values.items() if not it} <= {
        "ctc",
        "nvlrx",
        "nvltx",
        "pcie",
    }


def test_a_hundred_thousand_sampled_launches_are_each_exact(machine):
    machine.nvcd_run(
        f"--engine sampler -e {INSTRUCTIONS},{DRAM_READ},dram__bytes_write", known("storm 99999")
    )
    assert Counter(machine.sequence(INSTRUCTIONS)) == {768: 100_000}


@pytest.mark.parametrize("flags", ["", "--interval 400", f"-e {INSTRUCTIONS}"])
def test_kernels_that_keep_every_sm_busy_are_exact_as_images_change(machine, flags):
    machine.nvcd_run(f"--engine sampler {flags}", known("mixed 1999"))
    found = machine.sequence(INSTRUCTIONS if "-e" in flags else "instructions")
    assert Counter(found) == {9_437_184: 2000, 281_870_336: 2000}


@pytest.mark.parametrize("stalls", [0, 4])
def test_a_busy_region_is_exact_even_if_the_host_stalls(machine, stalls):
    asked = {"BENCH_EVENTS": INSTRUCTIONS, "NVCD_PER": "region", "NVCD_OUTPUT": "run"}
    process = machine.start(known("mixed 6999"), LD_PRELOAD=HOOK, NVCD_INTERVAL=50, **asked)
    time.sleep(2)
    for _ in range(stalls):
        # Longer than an image lasts, and shorter than the hardware's buffer does.
        process.send_signal(signal.SIGSTOP)
        time.sleep(0.06)
        process.send_signal(signal.SIGCONT)
        time.sleep(0.5)
    machine.finish(process)
    assert machine.values(INSTRUCTIONS, "region") == {"": 7000 * (9_437_184 + 281_870_336)}


def loss(result):
    return re.search("loss (.*)", result.out)[1]


def test_pytorch(machine):
    native = loss(machine.run([*TRAIN, "1"]))
    assert loss(machine.nvcd_run(f"--engine range -e {WARPS}", [*TRAIN, "1"])) == native
    warps = machine.sequence(WARPS)
    backward = [
        row
        for row in machine.report()["rows"]
        if re.search("(?i)backward|bprop|bwd", row["kernel"])
    ]
    assert backward
    assert all(row["region"] == "backward" and row["adopted"] for row in backward)
    assert warps == [value for _, _, value in under_ncu(machine, WARPS, [*TRAIN, "1"])]
    assert loss(machine.nvcd_run("", [*TRAIN, "1"])) == native


def test_pytorchs_sampled_launches_agree_with_ranges(machine):
    program = [*TRAIN, "20"]
    ranged = loss(machine.nvcd_run(f"--engine range -e {INSTRUCTIONS}", program))
    instructions = machine.sequence(INSTRUCTIONS)
    assert loss(machine.nvcd_run("", program)) == ranged
    sampled = machine.sequence("instructions")
    assert list(map(number, sampled)) == pytest.approx(instructions, rel=0.005)
    # The driver's own work in the first step casts doubt on each launch since the last check.
    in_doubt = [isinstance(it, tuple) for it in sampled]
    assert sum(in_doubt) < 20
    assert sum(in_doubt[len(in_doubt) // 20 :]) < 10


def test_triton(machine):
    machine.nvcd_run(f"-e {WARPS}", [sys.executable, ROOT / "tests/workloads/triton_add.py"])
    assert machine.values()["add_one"] == 3 * 16 * 4


def test_torch_profiler_keeps_working(machine):
    script = (
        "import torch; x = torch.ones(9, device='cuda')\n"
        "with torch.profiler.profile() as p: (x + 1).cpu()\n"
        "assert any('elementwise' in event.name for event in p.events())"
    )
    result = machine.nvcd_run("", [sys.executable, "-c", script])
    assert result.times_said("holds it") == 1
    assert machine.report()["launches"]["measured"] == 1
