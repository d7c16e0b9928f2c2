"""Requests that take several passes."""

import signal

import pytest
from harness import DURATION, HOOK, INSTRUCTIONS, PATCHED, WARPS, scene, shell_line

TWO_PASSES = f"-e {PATCHED}"


@pytest.mark.parametrize("way", ["replay", "rerun"])
def test_exact_ways_agree_with_a_single_pass(machine, way):
    machine.measure("k=2 k=3", f"-e {INSTRUCTIONS}")
    alone = machine.values(INSTRUCTIONS)
    result = machine.measure("k=2 k=3", f"{TWO_PASSES} -e {INSTRUCTIONS} --passes {way}")
    assert (machine.sequence(), machine.values(INSTRUCTIONS)) == ([2, 3], alone)
    assert machine.values(PATCHED)["bump"] > 0
    assert ("Cheaper: --passes rotate" if way == "replay" else "pass 2") in result.err


def test_replay_takes_graphs_by_node_and_leaves_nccl_kernels_alone(machine):
    steps = "capture k=2 captured k=1 graph k=4 name=ncclKernel_sum k=8"
    machine.measure(steps, f"{TWO_PASSES} -k regex:.")
    assert machine.values() == {"bump": 5, "graph 1": 2, "ncclKernel_sum": "missing"}


def test_patched_in_counters_are_missing_for_a_whole_graph(machine):
    machine.nvcd_run(f"-e {PATCHED} --graphs whole", scene("capture k=2 captured graph"))
    assert machine.values(PATCHED) == {"graph 1": "missing"}


@pytest.mark.fake_only
class TestOnTheFake:
    def test_rotation_scales_each_kernel_and_shape(self, machine):
        machine.measure("times=300 ( k=1 k=5 ) name=once k=7", f"{TWO_PASSES} --passes rotate")
        warps, patched = (row for row in machine.rows() if row["kernel"] == "bump")
        assert (warps["value"], warps["quality"], warps["error"]) == ("1800", "estimated", "0")
        assert float(warps["coverage"]) + float(patched["coverage"]) == pytest.approx(1)
        assert "missing" in [machine.values(metric)["once"] for metric in [WARPS, PATCHED]]

    @pytest.mark.parametrize("period", [2, 4, 16])
    def test_rotation_does_not_fall_into_step(self, machine, period):
        step = " ".join(f"push=r{n} k=1 pop" for n in range(period))
        machine.measure(f"times=20 ( {step} )", f"{TWO_PASSES} --per region")
        assert machine.values() == {f"r{n}": (20, "estimated") for n in range(period)}
        patched = machine.values(PATCHED)
        assert (len(patched), "missing" in patched.values()) == (period, False)

    def test_rerun_notices_different_launches(self, machine):
        command = shell_line(scene("k=1"))
        program = ["sh", "-c", f"{command} $(test $NVCD_PASS = 2 && echo k=1)"]
        result = machine.nvcd_run(f"-e {WARPS} {TWO_PASSES} --passes rerun --strict", program, 125)
        assert "did not launch the same kernels" in result.err
        assert machine.values()["bump"][1] == "estimated"

    def test_a_time_that_each_rerun_reads_from_half_the_launches_is_estimated(self, machine):
        machine.measure("times=8 ( k=1 )", "--set memory --passes rerun --sample 2")
        time = next(row for row in machine.rows() if row["metric"] == "time")
        assert (time["quality"], time["coverage"]) == ("estimated", "0.5")

    def test_rerun_resumes(self, machine):
        stall = "test $NVCD_PASS = 2 -a ! -e go && echo waiting && exec sleep 30"
        script = f"{stall}; echo ran; {shell_line(scene('k=3'))}"
        command = [
            "nvcd-run",
            "-e",
            f"{WARPS},{PATCHED}",
            "--passes",
            "rerun",
            "-o",
            "run",
            "sh",
            "-c",
            script,
        ]
        process = machine.start(command)
        while process.stdout.readline() not in ("waiting\n", ""):
            pass
        process.send_signal(signal.SIGINT)
        assert "have not run: 2" in machine.finish(process, -signal.SIGINT).err
        (machine.folder / "go").touch()
        assert machine.run(command).out.count("ran") == 1
        assert (machine.values(), machine.report()["complete"]) == ({"bump": 3}, True)
        assert "every pass" in machine.run(command, 125).err

    def test_single_passes_merge_as_a_job_array(self, machine):
        def task(number, status=0):
            flags = [
                "-e",
                f"{WARPS},{PATCHED}",
                "--passes",
                "rerun",
                "--pass",
                str(number),
                "-o",
                "run",
            ]
            return machine.run(["nvcd-run", *flags, *scene("k=3")], status)

        task(2)
        assert "missing" in [machine.values(metric)["bump"] for metric in [WARPS, PATCHED]]
        task(1)
        assert [row["quality"] for row in machine.rows()] == ["exact", "exact"]
        assert "there is no pass 3" in task(3, 125).err

    def test_a_bare_preload_cannot_rerun(self, machine):
        result = machine.run(scene("k=1"), LD_PRELOAD=HOOK, NVCD_PASSES="rerun")
        assert result.times_said("only nvcd-run") == 1

    @pytest.mark.parametrize(
        ("flags", "cure"),
        [
            ("-e pcie__read_bytes,lts__t_sectors,smsp__sass_inst_executed", "Use --passes rerun"),
            ("-e sm__throughput --passes rotate", "Use --passes replay"),
            (f"{TWO_PASSES} --per region --passes replay", "Use --passes rotate"),
        ],
    )
    def test_a_refusal_names_the_way_that_works(self, machine, flags, cure):
        assert cure in machine.measure("k=1", flags, 125).err

    def test_patterns_and_files_of_groups(self, machine, tmp_path):
        (tmp_path / "groups.csv").write_text(
            f'\ufeff"{INSTRUCTIONS}";{DURATION}\r\n{PATCHED}\r\n', "utf-16-le"
        )
        machine.nvcd_run("-e @groups.csv -e regex:^dram__bytes_ --passes rerun", scene("k=1"))
        metrics = [INSTRUCTIONS, DURATION, PATCHED, "dram__bytes_read", "dram__bytes_write"]
        assert [(row["metric"], row["quality"]) for row in machine.rows()] == [
            (it, "exact") for it in metrics
        ]

    def test_all(self, machine):
        machine.by_way("preload", scene("k=2"), "ALL", timeout=600)
        values = {row["metric"]: row["value"] for row in machine.rows()}
        assert (len(values), values["sm__warps_launched"], values["nvlrx__bytes"]) == (
            3305,
            "2",
            "",
        )

    def test_formulas_are_evaluated_after_adding_up(self, machine):
        machine.measure("k=10 k=30", f"-m 'each = {DURATION} / {WARPS}, twice=2*each'")
        assert [machine.values(name)["bump"] for name in ["each", "twice"]] == [110, 220]

    def test_a_native_ratio_over_launches_is_an_estimate(self, machine):
        ratio = "sm__warps_active.avg.pct_of_peak_sustained_active"
        machine.measure("k=1 k=1", f"-m {ratio}")
        assert (machine.values(ratio), machine.sequence(ratio)) == (
            {"bump": (50, "estimated")},
            [50, 50],
        )

    def test_an_old_event_for_part_of_a_unit_is_its_share(self, machine):
        machine.nvcd_run("-e fb_subp0_read_sectors,dram__sectors_read", scene("k=2"))
        whole = machine.values("dram__sectors_read")["bump"]
        assert machine.values("fb_subp0_read_sectors") == {"bump": (whole / 2, "estimated")}

    def test_a_users_own_set(self, machine, tmp_path):
        sets = tmp_path / "config/nvcd/sets"
        sets.mkdir(parents=True)
        (sets / "mine.toml").write_text(
            f'[[metric]]\nname = "size"\nformula = "{WARPS}"\n'
            f'[[metric.alternative]]\nchips = ["GH"]\nformula = "32 * {WARPS}"\n'
            '[[metric]]\nname = "no__such_counter"\noptional = true\n'
        )
        machine.nvcd_run("--set mine", scene("k=2"))
        assert [(row["metric"], row["value"]) for row in machine.rows()] == [("size", "64")]
