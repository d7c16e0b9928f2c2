"""ncu's command lines, with only the command's name changed."""

import csv
import re
import shlex

import pytest
import tomllib
from harness import DURATION, INSTRUCTIONS, RECORDED, ROOT, WARPS, known, scene

LISTS = tomllib.loads((ROOT / "nvcd-core/src/request/ncu_lists.toml").read_text())
SECTIONS, GROUPS = (
    [name for name, it in LISTS[kind].items() if "instead" not in it]
    for kind in ["section", "group"]
)
AS_NVCD_DOES = "--target-processes all --clock-control none --cache-control none"
# As ncu 2025.3 gives them.
UNITS = {
    "lts__t_sectors.sum": "sector",
    "gpc__cycles_elapsed.avg": "cycle",
    "gpc__cycles_elapsed.avg.per_second": "hz",
    "sm__inst_executed.avg.per_cycle_active": "inst/cycle",
    "sm__warps_active.sum": "warp",
    "sm__ctas_launched.sum": "block",
    "dram__bytes_read.sum.per_second": "byte/s",
    "l1tex__data_pipe_lsu_wavefronts.sum": "",
    "lts__t_sector_hit_rate.pct": "%",
    "lts__t_requests.sum": "request",
    "lts__t_tag_requests.sum": "tag",
    "l1tex__t_requests_pipe_lsu_mem_global_op_ld.sum": "",
    "l1tex__average_t_sectors_per_request_pipe_lsu_mem_global_op_ld.ratio": "sector",
    "smsp__sass_branch_targets_threads_divergent.avg": "branches",
    "launch__grid_size": "",
    "launch__block_dim_x": "block",
}


def run(machine, line, steps="k=2 k=1500", status=0, **env):
    return machine.run(["nvcd-run", *shlex.split(line), *scene(steps)], status, **env)


def rows(text):
    return list(csv.DictReader(line for line in text.splitlines() if line.startswith('"')))


def column(text, name):
    return [row[name] for row in rows(text)]


@pytest.mark.fake_only
class TestOnTheFake:
    def test_csv_follows_the_programs_output_and_ncus_two_lines(self, machine):
        out = run(machine, f"{AS_NVCD_DOES} --csv --print-units base --metrics {WARPS}").out
        start = r"scene: ok\n==PROF== Connected to process (\d+) \(scene\)\n"
        assert re.match(start + r'==PROF== Disconnected from process \1\n"ID",', out)
        assert column(out, "Metric Value") == ["2", "1,500"]

    def test_the_raw_page(self, machine):
        units, *launches = rows(run(machine, f"--csv --page raw --metrics {WARPS},,{WARPS}").out)
        assert (units["ID"], units[WARPS]) == ("", "warp")
        assert [(it["ID"], it[WARPS]) for it in launches] == [("0", "2"), ("1", "1,500")]
        assert list(units)[11:] == [
            "device__attribute_display_name",
            "launch__block_size",
            "launch__grid_size",
            WARPS,
        ]
        assert "GH100" in launches[0]["device__attribute_display_name"]
        assert (launches[0]["launch__block_size"], launches[0]["launch__grid_size"]) == ("32", "2")

    @pytest.mark.parametrize("flags", ["--page raw", "--page details", "--print-units base"])
    def test_a_page_as_text(self, machine, flags):
        out = run(machine, f"{flags} --metrics {WARPS}").out
        assert re.findall(rf"^ +{WARPS} +warp +(\S+)$", out, re.M) == ["2", "1,500"]

    def test_the_text_has_ncus_headings_and_rules(self, machine):
        out = run(machine, f"--page details --metrics {WARPS},launch__block_size", "k=2").out
        process, launch, *table = out.splitlines()[3:]
        assert re.fullmatch(r"\[\d+] scene@\S+", process)
        assert launch.startswith("  bump (2, 1, 1)x(32, 1, 1), Context 1, Stream ")
        rule = "    ---------------------- ----------- ------------"
        assert table == [
            "    Section: Command line profiler metrics",
            rule,
            "    Metric Name            Metric Unit Metric Value",
            rule,
            "    launch__block_size                           32",
            "    sm__warps_launched.sum        warp            2",
            rule,
            "",
        ]

    def test_a_pattern_of_sections_names_those_that_nvcd_lacks(self, machine):
        result = run(machine, "--section regex:(Occupancy|PmSampling) --csv", "k=1")
        assert "sm__warps_active.avg.per_cycle_active" in column(result.out, "Metric Name")
        assert result.times_said("PmSampling is left out") == 1

    def test_units(self, machine):
        out = run(machine, f"--csv --metrics {','.join(UNITS)}", "k=1").out
        assert {row["Metric Name"]: row["Metric Unit"] for row in rows(out)} == UNITS

    def test_a_sets_plain_counters_have_ncus_names(self, machine):
        out = machine.run(["nvcd-report", RECORDED / "mixed", "--format", "ncu-csv"]).out
        assert {DURATION, "dram__bytes_read.sum", "dram_share"} < {*column(out, "Metric Name")}
        out = run(machine, f"--csv --set branch -m {DURATION},mine={WARPS},inst_issued", "k=1").out
        names = column(out, "Metric Name")
        assert names[:2] == [DURATION, "smsp__inst_executed_op_branch.sum"]
        assert names[-3:] == ["active_threads", "mine", "inst_issued"]

    def test_a_graphs_kernels_each_have_a_row(self, machine):
        line, steps = f"--csv --metrics {WARPS}", "capture k=1 k=2 captured times=9 ( graph )"
        assert column(run(machine, line, steps).out, "Metric Value") == ["1", "2"] * 9
        whole = run(machine, f"{line} --graph-profiling graph", steps).out
        assert column(whole, "Metric Value") == ["3"] * 9

    def test_the_log_file_and_the_export(self, machine):
        line = f"--metrics {WARPS} --export run -f --log-file %q{{A}}-%i"
        assert run(machine, f"{line} --csv", A="log").out == "scene: ok\n"
        assert column((machine.folder / "log-1").read_text(), "Metric Value") == ["2", "1,500"]
        assert "bump" not in run(machine, line, A="log").err
        assert "bump" in (machine.folder / "log-2").read_text()
        assert machine.sequence() == [2, 1500]
        assert len(rows(run(machine, f"--metrics {WARPS} --csv --log-file stderr").err)) == 2

    def test_a_page_that_cannot_be_written_is_a_failure(self, machine):
        result = run(machine, f"--metrics {WARPS} --csv --log-file /dev/full", status=125)
        assert "the page was not printed" in result.err

    def test_each_rank_prints_its_own_launches(self, machine):
        line = f"mpirun --oversubscribe -n 2 nvcd-run --metrics {WARPS} --csv --log-file"
        command = [*line.split(), "%q{OMPI_COMM_WORLD_RANK}.csv", *scene("dev=rank k=rank")]
        machine.run(command, FAKE_GPUS="GH100,GH100")
        logs = [(machine.folder / f"{rank}.csv").read_text() for rank in [0, 1]]
        assert [column(log, "Metric Value") for log in logs] == [["1"], ["2"]]

    @pytest.mark.parametrize(("mode", "runs"), [("kernel", 1), ("application", 2)])
    def test_replay_modes(self, machine, mode, runs):
        metrics = f"{WARPS},smsp__sass_inst_executed.sum"
        out = run(machine, f"--replay-mode {mode} --metrics {metrics} --csv --page raw").out
        assert (out.count("scene: ok"), column(out, WARPS)) == (runs, ["warp", "2", "1,500"])
        assert "n/a" not in out

    @pytest.mark.parametrize("mode", ["range", "app-range"])
    @pytest.mark.parametrize(("flags", "warps"), [("", "6"), ("--nvtx --nvtx-include a/", "24")])
    def test_replay_of_ranges(self, machine, mode, flags, warps):
        steps = "k=1 profile=1 k=2 k=4 profile=0 push=a k=8 k=16 pop"
        out = run(machine, f"--replay-mode {mode} {flags} --metrics {WARPS} --csv", steps).out
        assert column(out, "Metric Value") == [warps]

    def test_a_flag_may_be_cut_short(self, machine):
        out = run(machine, f"--device 0 --launch-c 1 --metrics {WARPS} --csv").out
        assert column(out, "Metric Value") == ["2"]

    def test_sections_add_to_the_metrics_and_say_what_they_lack(self, machine):
        result = run(machine, f"--section regex:Inst.* --section Occupancy -m {WARPS} --csv", "k=1")
        names = column(result.out, "Metric Name")
        assert {"smsp__inst_issued.avg", "sm__warps_active.avg.per_cycle_active", WARPS} < {*names}
        assert "launch__occupancy_limit_registers" in names
        assert "InstructionStats lacks the mix of opcodes" in result.err

    @pytest.mark.parametrize("chip", ["GA100", "GH100"])
    def test_every_section_and_group_has_values(self, machine, chip):
        flags = [f"--section {it}" for it in SECTIONS] + [f"-m group:{it}" for it in GROUPS]
        out = run(machine, f"--set full {' '.join(flags)} --csv", "k=1", FAKE_GPUS=chip).out
        values = {row["Metric Name"]: row["Metric Value"] for row in rows(out)}
        named = [
            name for it in SECTIONS for name in LISTS["section"][it].get("metrics", "").split()
        ]
        assert [it for it in named if ":" not in it and values[it] == "n/a"] == []
        assert "dram__sectors_read.sum" in values

    def test_a_breakdown_is_the_counters_of_a_throughput_and_of_those_within_it(self, machine):
        suffix = ".avg.pct_of_peak_sustained_elapsed"
        out = run(machine, f"--csv -m breakdown:gpu__compute_memory_throughput{suffix}", "k=1").out
        names = {it.removesuffix(suffix) for it in column(out, "Metric Name")}
        assert {"lts__t_sectors", "l1tex__data_pipe_lsu_wavefronts"} < names
        assert "gpu__compute_memory_access_throughput_internal_activity" in names
        assert not any("." in it for it in names) and "n/a" not in out
        assert "not a throughput" in run(machine, f"-m breakdown:{WARPS}", status=125).err

    def test_your_own_set_hides_ncus(self, machine):
        (machine.folder / "full.toml").write_text(f'[[metric]]\nname = "{WARPS}"')
        out = run(machine, "--set full --csv", "k=1", NVCD_SET_PATH=".").out
        assert column(out, "Metric Name") == [WARPS]

    @pytest.mark.parametrize(
        ("line", "advice"),
        [
            ("--clock-control base true", "takes only none. nvcd leaves clocks alone"),
            ("--cache-control=all true", "never flushes"),
            ("--target-processes application-only true", "--ranks and --devices"),
            ("--import-source yes true", "--per line"),
            ("--query-metrics", "nvcd-info --list"),
            ("-i old.ncu-rep --page raw", "nvcd-report DIR"),
            ("--page source true", "--per line"),
            ("--csv --print-units auto true", "base units only"),
            ("--csv --print-summary per-kernel true", "sums by kernel"),
            ("--replay-mode application --passes rotate true", "Leave one out"),
            ("--section PmSampling true", "--timeline"),
            ("--section regex:Nvlink.* true", "nvlrx__bytes"),
            ("--set pmsampling true", "--timeline"),
            ("--call-stack true", "--stacks"),
            ("--support-32bit true", "64-bit"),
            ("--section SpeedOfSound true", "It has: ComputeWorkloadAnalysis, "),
            ("-m group:smsp__pcsamp_warp_stall_reasons true", "--set stalls"),
            ("-m group:none true", "It has: memory__chart, "),
            (f"-m pmsampling:{WARPS} true", f"--timeline -m {WARPS}"),
            ("--log-file no/such true", "cannot write no/such"),
        ],
    )
    def test_what_nvcd_does_not_do_is_refused_with_what_it_has(self, machine, line, advice):
        assert advice in machine.run(f"nvcd-run {line}", 125).err


@pytest.mark.gpu_only
class TestBesideNcu:
    def both(self, machine, flags):
        line = f"{AS_NVCD_DOES} --csv --print-units base {flags}".split()
        commands = ([command, *line, *known("mixed 1")] for command in ["nvcd-run", "ncu"])
        return [rows(machine.run(command, timeout=120).out) for command in commands]

    def test_the_raw_page(self, machine):
        ours, theirs = self.both(machine, f"--page raw --metrics {WARPS},{INSTRUCTIONS}")
        names = [it for it in ours[0] if it not in ["Process ID", "Host Name"]]
        ours, theirs = ([[row[it] for it in names] for row in page] for page in [ours, theirs])
        assert ours == theirs

    def test_units(self, machine):
        pages = self.both(machine, f"-c 1 --metrics {','.join(UNITS)}")
        ours, theirs = ({row["Metric Name"]: row["Metric Unit"] for row in it} for it in pages)
        assert ours == theirs

    def test_a_breakdown(self, machine):
        pages = self.both(
            machine, "-c 1 --metrics breakdown:sm__throughput.avg.pct_of_peak_sustained_elapsed"
        )
        ours, theirs = ({row["Metric Name"] for row in it} for it in pages)
        assert ours == theirs

    def test_a_section_has_only_ncus_metrics_and_units(self, machine):
        ours, theirs = self.both(machine, "-c 1 --page raw --section SpeedOfLight")
        assert ours[0].items() <= theirs[0].items()
