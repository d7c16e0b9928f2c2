"""Where each source line waits, and why."""

import math
import re

import pytest
from harness import ROOT, compiled, scene, script

STALLS = "--per line --set stalls"


def lines(machine, metric):
    """Each kernel and line that has any such samples, with their number."""
    rows = [it for it in machine.rows("line") if it["metric"] == metric and it["value"]]
    found = {(it["kernel"].split("(")[0], int(it["line"] or 0)): float(it["value"]) for it in rows}
    return {place: count for place, count in found.items() if count}


def samples(machine):
    return {name: it[0] for name, it in machine.values("samples").items()}


@pytest.mark.gpu_only
class TestOnAGpu:
    def test_a_planted_slow_load_is_its_kernels_top_line(self, machine):
        machine.nvcd_run(STALLS, compiled("planted", "slow"))
        source = (ROOT / "tests/workloads/planted.cu").read_text().splitlines()
        [planted] = [n for n, text in enumerate(source, 1) if "// slow" in text]
        waits = lines(machine, "long_scoreboard")
        assert max(waits, key=waits.get) == ("slow_load", planted)

    def test_a_graphs_kernels_are_sampled_and_its_result_is_the_same(self, machine):
        program = script("decode.py", "200")
        native = machine.run(program, timeout=120)
        measured = machine.nvcd_run(STALLS, program, timeout=120)
        assert re.findall("checksum.*", measured.out) == re.findall("checksum.*", native.out) != []
        assert sum(count > 0 for count in samples(machine).values()) >= 12
        assert machine.report()["complete"]


@pytest.mark.fake_only
class TestOnTheFake:
    def test_lines_come_from_the_cubin_that_each_launch_hands_over(self, machine):
        steps = "name=slow times=5 ( k=10 )"
        machine.nvcd_run(STALLS, scene(steps), FAKE_QUIRKS="lines_when_profiled")
        assert lines(machine, "long_scoreboard") == {("slow", 11): 400}

    def test_each_line_has_its_reasons_with_their_error(self, machine):
        steps = "times=5 ( name=slow k=10 name=barrier k=4 name=quick k=1 )"
        result = machine.nvcd_run(STALLS, scene(steps))
        assert lines(machine, "long_scoreboard") == {("slow", 11): 400}
        assert lines(machine, "barrier") == {("barrier", 12): 60}
        assert samples(machine) == {"slow": 450, "barrier": 80, "quick": 5}
        for by in ["line", "kernel"]:
            [row] = [
                it
                for it in machine.rows(by)
                if it["metric"] == "long_scoreboard" and it["value"] == "400"
            ]
            assert (row["quality"], float(row["error"])) == ("estimated", 20)
        slow = "~kernel.cu:11 in slow waits for global or local memory in 100% of its samples"
        assert f"Where warps wait:\n  {slow} (long_scoreboard)\n" in result.err
        assert "15 launches: 15 measured; stalls engine" in result.err
        table = machine.run("nvcd-report run --by line").out
        assert re.search(r"slow +kernel.cu:11 +~400 +waits for global", table)
        assert "Divergent" not in table

    def test_a_reason_that_the_chip_lacks_is_missing_and_a_new_one_still_counts(self, machine):
        machine.nvcd_run(STALLS, scene("name=novel k=10"))
        assert (samples(machine), machine.values("drain")) == ({"novel": 60}, {"novel": "missing"})

    def test_kernels_that_wait_for_each_other_are_not_held_back(self, machine):
        steps = "k=1 stream=1 waiter stream=0 name=slow k=2 release sync"
        machine.nvcd_run(f"{STALLS} --strict", scene(steps))
        assert samples(machine)["slow"] == 18

    def test_a_graph_runs_as_it_is(self, machine):
        # Under this quirk a graph cannot be launched node by node.
        steps = "capture name=slow k=2 name=quick k=1 captured times=10 ( graph )"
        machine.nvcd_run(f"{STALLS} --strict", scene(steps), FAKE_QUIRKS="const_arguments")
        assert samples(machine) == {"slow": 180, "quick": 10}
        assert machine.report()["launches"]["measured"] == 20

    @pytest.mark.parametrize("flags", ["-k slow", "--kernel-exclude quick"])
    def test_one_kernel_of_a_graph(self, machine, flags):
        steps = "capture name=slow k=2 name=quick k=1 captured times=3 ( graph )"
        machine.nvcd_run(f"{STALLS} {flags}", scene(steps))
        assert samples(machine) == {"slow": 54}

    def test_launches_that_are_not_selected_add_nothing(self, machine):
        steps = "name=slow k=100 push=a k=1 k=2 pop k=100 push=a k=3 pop"
        machine.nvcd_run(f"{STALLS} --region-include a", scene(steps))
        assert machine.values("samples") == {"a:slow": (54, "estimated")}

    def test_thinned_launches_are_scaled_and_so_is_the_error(self, machine):
        machine.nvcd_run(f"{STALLS} --sample 4", scene("name=slow times=8 ( k=1 )"))
        [row] = [
            it for it in machine.rows("line") if it["metric"] == "samples" and it["line"] == "11"
        ]
        assert (float(row["value"]), float(row["error"])) == (64, 4 * math.sqrt(16))

    def test_a_kernel_of_two_regions_is_shared(self, machine):
        machine.nvcd_run(
            STALLS, scene("times=2 ( push=a k=1 name=own k=5 name=bump pop push=b k=2 pop )")
        )
        both = (6, "shared")
        assert machine.values("samples") == {
            "a:bump": both,
            "b:bump": both,
            "a:own": (10, "estimated"),
        }
        assert machine.report()["total"][0]["value"] == 16

    def test_a_called_function_goes_to_its_kernel_only_if_that_is_known(self, machine):
        program = scene("name=caller k=10 name=quick k=10")
        assert machine.nvcd_run(STALLS, program).times_said("50% of the samples are in no row") == 1
        machine.nvcd_run(f"{STALLS} -k caller", program)
        assert samples(machine) == {"caller": 30}

    def test_a_kernel_in_an_unloaded_ones_place_gets_none_of_its_samples(self, machine):
        machine.nvcd_run(STALLS, scene("times=2 ( name=slow k=10 unload name=quick k=1 unload )"))
        assert samples(machine) == {"slow": 180, "quick": 2}

    def test_lost_samples_are_reported(self, machine):
        result = machine.nvcd_run(STALLS, scene("k=1"), FAKE_QUIRKS="dropped_samples")
        assert result.times_said("50% of the samples were dropped") == 1
        machine.nvcd_run(STALLS, scene("k=1"), FAKE_QUIRKS="overflow")
        assert machine.values("samples") == {"bump": "missing"}
        assert "--interval" in str(machine.report()["launches"]["lost"])

    @pytest.mark.parametrize(
        "call", ["Enable", "SetConfigurationAttribute", "Start", "Stop", "GetData"]
    )
    def test_a_failure_leaves_the_program_running(self, machine, call):
        result = machine.nvcd_run(STALLS, scene("k=1 k=2"), FAKE_FAIL=f"cuptiPCSampling{call}:999")
        assert (result.out, machine.values("samples")) == ("scene: ok\n", {"bump": "missing"})

    @pytest.mark.parametrize(
        "flags", ["--set stalls,memory", "--set stalls --timeline", "--set cache"]
    )
    def test_it_goes_with_no_other_counters(self, machine, flags):
        assert "own engine" in machine.nvcd_run(f"--per line {flags}", scene("k=1"), 125).err

    def test_the_exit_table_has_the_counted_lines_findings_too(self, machine):
        result = machine.nvcd_run("--per line", scene("name=strided k=2"))
        assert "  kernel.cu:10 in strided reads 8 times the sectors it needs\n" in result.err
