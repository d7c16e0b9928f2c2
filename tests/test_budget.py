"""Always on: bursts within a budget, and windows within a size."""

import json
import re
import signal
import subprocess
import time
from datetime import UTC, datetime

import pytest
from harness import HOOK, INSTRUCTIONS, WARPS, c_program, scene, script

SHORT = "--window 0.25"
PAIR = "capture name=a k=2 k=2 name=b k=8 captured"


def estimates(machine, metric=WARPS, flags=""):
    rows = [it for it in machine.rows(flags=flags) if it["metric"] == metric]
    assert {it["quality"] for it in rows} == {"estimated"}
    names = (":".join(filter(None, [it["region"], it["kernel"]])) for it in rows)
    return {name: pytest.approx(float(it["value"])) for name, it in zip(names, rows, strict=True)}


def windows(machine):
    records = map(json.loads, machine.files()[0].read_text().splitlines())
    return [it["window"] for it in records if "window" in it]


def test_totals_are_for_the_whole_run_and_the_cost_is_given(machine):
    steps = "times=3000 ( k=2 push=r k=5 pop sleep=1 )"
    result = machine.measure(steps, f"--budget 20% {SHORT} --strict")
    assert estimates(machine) == {"bump": 6000, "r:bump": 15_000}
    report = machine.report()
    launches, cost = report["launches"], report["cost"]
    assert launches["seen"] == launches["measured"] + launches["between_samples"] == 6000
    assert machine.rows()[0]["reason"].endswith(("--budget allows", "only a sample was measured"))
    assert 2 < launches["measured"] < 6000
    assert report["total"][0]["coverage"] == launches["measured"] / 6000
    assert 0 < cost["in_bursts"] < cost["elapsed"]
    assert re.search(
        r"nvcd cost [\d.]+% of .* in \d+ bursts?, .* between\), and .* to start", result.err
    )


def test_each_new_kernel_and_shape_is_measured_before_anything_is_earned(machine):
    machine.measure("name=a times=20 ( k=1 ) k=3 name=b times=20 ( k=2 )", "--budget 0.01%")
    assert estimates(machine) == {"a": 23, "b": 40}
    assert 3 <= machine.report()["launches"]["measured"] <= 8 + 1 + 8


def test_a_graphs_kernels_are_counted_between_bursts(machine):
    machine.measure(f"{PAIR} times=500 ( graph ) push=r graph pop", "--budget 0.01%")
    assert estimates(machine, flags="--graphs nodes") == {"a": 2000, "b": 4000, "r:a": 4, "r:b": 8}
    assert machine.report()["total"][0]["value"] == 501 * 12
    assert machine.report()["launches"]["measured"] == 2


def test_a_kernel_that_was_never_measured_is_missing(machine):
    machine.measure("k=1 waiter=ncclKernel_waiter release", "--budget 50%")
    assert machine.values() == {"bump": (1, "estimated"), "ncclKernel_waiter": "missing"}


def test_a_burst_that_a_resident_kernel_spoils_leaves_the_run_complete(machine):
    # Loading code waits for a resident kernel without nvcd too, so what is new is a shape.
    steps = "k=1 stream=1 waiter stream=0 k=2 tick tock release sync name=b k=4"
    result = machine.measure(steps, "--budget 100% --wait 0.2 --strict")
    assert result.times_said("a burst left some launches unread") == 1
    assert [machine.values()[it] for it in ["b", "waiter"]] == [(4, "estimated"), "missing"]


def test_launches_beside_a_capture_neither_break_it_nor_spend_the_advance(machine):
    beside = "thread ( await=1 stream=1 name=a times=300 ( k=2 ) post=2 )"
    steps = f"name=a times=9 ( k=2 ) {beside} capture k=1 post=1 await=2 captured join graph"
    machine.measure(steps, "--budget 0.01%")
    assert machine.values()["graph 1"] == (1, "estimated")
    assert machine.report()["launches"]["seen"] == 311


def test_filters_come_before_the_budget(machine):
    machine.measure(f"name=c k=1 k=1 {PAIR} times=4 ( graph )", "--budget 1% -k b")
    assert estimates(machine, flags="--graphs nodes") == {"b": 32}


def test_a_bare_preload_prints_its_table(machine):
    env = {"LD_PRELOAD": HOOK, "NVCD_BUDGET": "1 %", "BENCH_EVENTS": WARPS}
    assert re.search(r"bump .* ~300\n", machine.run(scene("times=100 ( k=3 )"), **env).err)


@pytest.mark.fake_only
class TestOnTheFake:
    def test_groups_take_turns_over_bursts(self, machine):
        flags = f"-e {INSTRUCTIONS},dram__bytes_read,dram__bytes_write --budget 100% {SHORT}"
        machine.measure("times=4000 ( k=2 sleep=2 )", flags)
        assert len({it["coverage"] for it in machine.rows()}) > 1
        assert (estimates(machine), estimates(machine, INSTRUCTIONS)) == (
            {"bump": 8000},
            {"bump": 96_000},
        )

    def test_callers_have_all_their_launches(self, machine):
        program = c_program(
            "tests/programs/callers.cpp", "-g", "-fno-optimize-sibling-calls", compiler="c++"
        )
        machine.nvcd_run(f"-e {WARPS} --stacks --budget 1%", [program])
        rows = machine.rows("caller")
        assert all(it["caller"].startswith("callers.cpp:") for it in rows)
        assert sum(float(it["value"]) for it in rows) == pytest.approx(11)

    def test_busy_counters_are_tried_again(self, machine):
        holder = machine.start(scene("k=1 say=holding await-file=done"), LD_PRELOAD=HOOK)
        assert holder.stdout.readline() == "holding\n"
        steps = "k=1 k=1 say=refused await-file=free times=1000 ( k=1 sleep=1 )"
        env = {"NVCD_OUTPUT": "run", "BENCH_EVENTS": WARPS, "NVCD_BUDGET": "50%"}
        patient = machine.start(scene(steps), LD_PRELOAD=HOOK, **env)
        assert patient.stdout.readline() == "refused\n"
        (machine.folder / "done").touch()
        machine.finish(holder)
        (machine.folder / "free").touch()
        assert machine.finish(patient).times_said("tries again later") == 1
        assert (estimates(machine), machine.report()["complete"]) == ({"bump": 1002}, True)

    def test_a_failure_is_final_and_the_run_incomplete(self, machine):
        fail = "cuptiPmSamplingSetConfig:999"
        result = machine.measure("k=1 k=1", "--budget 1%", FAKE_FAIL=fail)
        assert (result.out, machine.report()["complete"]) == ("scene: ok\n", False)

    def test_a_budget_that_counting_alone_exceeds_is_named(self, machine):
        result = machine.measure(
            "times=3 ( times=2000 ( k=1 ) sleep=300 )", f"--budget 0.01% {SHORT}"
        )
        assert result.times_said("over the budget of 0.01%") == 1

    def test_loading_a_kernel_is_the_programs_cost_and_not_the_budgets(self, machine):
        quirks = "lazy_module,slow_loading"
        machine.measure("name=a k=1 name=b k=2 name=c k=3", "--budget 50%", FAKE_QUIRKS=quirks)
        assert estimates(machine, WARPS) == {"a": 1, "b": 2, "c": 3}
        assert machine.report()["cost"]["in_bursts"] < 0.8e9

    def test_no_launch_waits_for_the_samples_that_a_stop_leaves(self, machine):
        steps = "times=300 ( k=2 sleep=10 )"
        machine.measure(steps, "--budget 0.01%", FAKE_QUIRKS="slow_last_decode")
        assert estimates(machine) == {"bump": 600}
        assert machine.report()["cost"]["in_bursts"] < 1e9

    @pytest.mark.parametrize(("queued", "shapes"), [(0, 16), (1011, 2)], ids=["fences", "stream"])
    def test_a_wait_for_room_behind_the_programs_work_costs_nothing(self, machine, queued, shapes):
        new = " ".join(f"k={warps}" for warps in range(2, 2 + shapes))
        held = f"shut thread ( sleep=3000 release ) times={queued} ( clear=4 )"
        steps = f"stream=1 name=a k=1 name=b k=1 {held} times=8 ( name=a {new} name=b {new} ) join"
        machine.measure(steps, "--budget 0.01%")
        assert estimates(machine)["a"] == 1 + 8 * sum(range(2, 2 + shapes))
        assert machine.report()["cost"]["in_bursts"] < 1.5e9

    def test_ten_times_the_windows_that_fit_keep_their_totals_for_a_follower_too(self, machine):
        cap, steps = 80_000, 150
        shapes = " ".join(f"k={warps}" for warps in range(1, 17))
        flags = f"--budget 100% {SHORT} --max-size {cap / 1e6} -o run"
        program = scene(f"times=3 ( times={steps // 3} ( {shapes} sleep=260 ) show=VmHWM )")
        job = machine.start(["nvcd-run", *flags.split(), "--", *program])
        follower = machine.start("nvcd-report run --follow=0.3")
        largest = 0
        while job.poll() is None:
            files = [
                it for it in machine.folder.glob("run/*") if it.suffix in (".jsonl", ".merging")
            ]
            largest = max(largest, sum(map(size_if_there, files)))
            time.sleep(0.05)
        _, middle, last = map(int, re.findall(r"(\d+) kB", machine.finish(job).out))
        assert last - middle < 3000
        report, kept = machine.report(), windows(machine)
        assert (report["complete"], report["launches"]["seen"]) == (True, 16 * steps)
        assert estimates(machine, "instructions") == {"bump": 12 * 136 * steps}
        assert 0 < largest <= cap
        assert all(a["at"][1] == b["at"][0] for a, b in zip(kept, kept[1:], strict=False))
        followed = sum(map(int, re.findall(r"(\d+) launch(?:es)?:", machine.finish(follower).out)))
        assert 0 < followed <= 16 * steps

    def test_a_kill_loses_only_the_last_window(self, machine):
        env = {
            "NVCD_OUTPUT": "run",
            "BENCH_EVENTS": WARPS,
            "NVCD_BUDGET": "1%",
            "NVCD_WINDOW": 0.25,
        }
        process = machine.start(scene("times=50 ( k=2 ) sleep=500000"), LD_PRELOAD=HOOK, **env)
        while process.poll() is None and '{"segment"' not in "".join(
            it.read_text() for it in machine.files()
        ):
            time.sleep(0.1)
        time.sleep(1)
        process.send_signal(signal.SIGKILL)
        machine.finish(process, -signal.SIGKILL)
        assert estimates(machine) == {"bump": 100}

    def test_a_part_of_the_run(self, machine):
        machine.measure("times=10 ( k=2 ) sleep=4000 times=7 ( k=2 )", f"--budget 1% {SHORT}")
        late = datetime.fromtimestamp(windows(machine)[-1]["at"][1] / 1000 - 1, UTC)
        assert estimates(machine, flags=f"--since {late:%Y-%m-%dT%H:%M:%SZ}") == {"bump": 14}

    def test_prometheus_has_the_totals_and_the_cost(self, machine):
        machine.measure(f"{PAIR} times=100 ( graph )", "--budget 0.01%")
        text = machine.run("nvcd-report run --format prometheus").out
        assert re.search(r'nvcd_sm__warps_launched_total{kernel="b".*} 800\n', text)
        assert re.search(r'nvcd_measured_launches_total{kernel="a".*} 2\n', text)
        cost = re.search(r'nvcd_cost_seconds_total{rank="0",part="in_bursts"} (.*)', text)
        assert float(cost[1]) == machine.report()["cost"]["in_bursts"] / 1e9
        subprocess.run(["promtool", "check", "metrics"], input=text, text=True, check=True)

    def test_a_block_measures_every_launch_within_a_budgeted_run(self, machine):
        machine.measure("k=1 k=1 measure=inner k=4 k=4 measured k=1", "--budget 0.01%")
        assert estimates(machine) == {"bump": 3}
        assert machine.report(run="inner")["launches"]["measured"] == 2

    def test_a_run_has_no_single_launches(self, machine):
        machine.measure("k=1", "--budget 1%")
        for flags in ["--by launch", "--format trace", "--format ncu-csv"]:
            assert "under a budget" in machine.run(f"nvcd-report run {flags}", 2).err

    @pytest.mark.parametrize(
        ("flags", "cause"),
        [
            ("--budget 0.01", "with its % sign"),
            ("--budget 0%", "from 0.01% to 100%"),
            ("--budget nan%", "from 0.01% to 100%"),
            ("--budget 1% --max-size 64GB", "in megabytes"),
            ("--window 5", "need --budget"),
            ("--budget 1% --timeline", "Leave out NVCD_TIMELINE"),
            ("--budget 1% --engine range", "Leave out NVCD_ENGINE"),
            ("--budget 1% --sample 10", "Leave out NVCD_SAMPLE"),
            ("--budget 1% --per line", "Leave out NVCD_PER"),
        ],
    )
    def test_bad_requests(self, machine, flags, cause):
        assert cause in machine.nvcd_run(flags, scene("k=1"), 125).err


def size_if_there(file):
    try:
        return file.stat().st_size
    except FileNotFoundError:
        return 0


@pytest.mark.gpu_only
def test_every_kernel_of_a_language_models_graph(machine):
    program = script("decode.py", "8000")
    native = machine.run(program, timeout=120)
    measured = machine.nvcd_run("--budget 1%", program, timeout=120)
    assert re.findall("checksum.*", measured.out) == re.findall("checksum.*", native.out) != []
    rows = machine.rows(flags="--graphs nodes -k regex:graph -m instructions")
    assert len(rows) >= 12
    machine.nvcd_run("--graphs whole", script("decode.py", "99"))
    each = machine.values("instructions")["graph 1"] / 100
    assert sum(float(it["value"]) for it in rows) == pytest.approx(8001 * each, rel=0.02)
