"""MPI and torchrun jobs, and the run's folder."""

import socket

import pytest
from harness import WARPS, scene

MPIRUN = ["mpirun", "--oversubscribe", "--bind-to", "none", "-n"]
NVCD_RUN = ["nvcd-run", "-e", WARPS, "-o", "run"]


def test_two_ranks_share_one_gpu(machine):
    steps = scene("k=rank touch=a sleep=1500 k=rank")
    result = machine.run([*MPIRUN, "2", *NVCD_RUN, "--", *steps])
    assert result.out.count("scene: ok") == 2
    assert result.times_said("choose one with --ranks") == 1
    by_rank = {int(row["rank"]): row["value"] for row in machine.rows("rank")}
    assert by_rank in ({0: "2", 1: ""}, {0: "", 1: "4"})


@pytest.mark.fake_only
class TestOnTheFake:
    @pytest.mark.parametrize(
        "command", [[*MPIRUN, "4", *NVCD_RUN, "--"], [*NVCD_RUN, "--", *MPIRUN, "4"]]
    )
    def test_a_job_is_one_run_with_a_file_for_each_rank(self, machine, command):
        result = machine.run(
            [*command, *scene("dev=rank k=rank")], FAKE_GPUS="GH100,GH100,GA100,GH100"
        )
        assert len(machine.files()) == 4
        assert result.times_said("4 launches: 4 measured") == 1
        [spread] = machine.report("rank")["across_ranks"]
        assert [spread[it] for it in ["min", "mean", "max", "imbalance"]] == [1, 2.5, 4, 0.6]
        assert "60.0%" in machine.run("nvcd-report run --by rank").out
        again = machine.run([*command, *scene("say=started")], None)
        assert (again.status, again.out) == (125, "")

    def test_ranks_can_be_chosen(self, machine):
        machine.run([*MPIRUN, "3", *NVCD_RUN, "--ranks", "1", "--", *scene("k=rank")])
        assert machine.sequence() == [2]

    def test_torchrun_ranks_under_a_bare_preload(self, machine):
        for rank in range(2):
            env = {"RANK": rank, "WORLD_SIZE": 2, "MASTER_ADDR": "node", "MASTER_PORT": 29500}
            machine.run(
                scene(f"begin=a k={rank + 1} end"), BENCH_EVENTS=WARPS, NVCD_OUTPUT="job-%i", **env
            )
        assert [(row["rank"], row["value"]) for row in machine.rows("rank", "job-1")] == [
            ("0", "1"),
            ("1", "2"),
        ]

    def test_output_names_take_macros(self, machine):
        for _ in range(2):
            machine.run(["nvcd-run", "-o", "%q{JOB}-%h-%i%%", *scene("k=1")], JOB="x")
        names = sorted(path.name for path in machine.folder.iterdir())
        assert names == [f"x-{socket.gethostname()}-{n}%" for n in [1, 2]]

    def test_runs_are_never_mixed_or_replaced_silently(self, machine):
        machine.measure("k=1")
        (machine.folder / "run/notes.txt").write_text("mine")
        assert "-f" in machine.run([*NVCD_RUN, *scene("k=2")], 125).err
        result = machine.run(scene("begin=a k=4 end"), BENCH_EVENTS=WARPS, NVCD_OUTPUT="run")
        [apart] = machine.folder.glob("run/run-*")
        assert result.times_said("holds another run") == 1
        assert (machine.sequence(), machine.values(run=apart)) == ([1], {"a:bump": 4})
        machine.measure("k=8")
        assert machine.sequence() == [8]
        assert (machine.folder / "run/notes.txt").exists()

    @pytest.mark.parametrize(
        ("arguments", "status", "message"),
        [
            ("-e sm__warps_lunched true", 125, "nearest are sm__warps_launched"),
            ("-e dram__bytes_read.total true", 125, "has no `.total`"),
            ("-e '' true", 125, "names nothing"),
            ("-e @none.csv true", 125, "cannot read"),
            ("--set none true", 125, "The sets are: overview"),
            ("--sample 0 true", 125, "1 or more"),
            ("-k 'regex:(' true", 125, "bad regular expression"),
            ("--per region -k bump true", 125, "counted whole"),
            ("--no-such-flag true", 125, "unexpected argument"),
            ("no-such-program", 127, "not found"),
            ("/etc/passwd", 126, "Permission denied"),
            ("sh -c 'exit 42'", 42, "hook never loaded"),
        ],
    )
    def test_exit_statuses(self, machine, arguments, status, message):
        result = machine.run(f"nvcd-run {arguments}", status)
        assert message in result.err
        assert result.out == ""
