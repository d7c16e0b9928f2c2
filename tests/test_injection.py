"""nvcd-inject, and the report of its campaigns."""

import csv
import io
import json
import shlex
import shutil
import signal
import time
from collections import Counter
from pathlib import Path

import pytest
from harness import RECORDED, graphs, scene, shell_line
from patching import accesses


def command(flags, program, folder="faults"):
    program = accesses(program) if isinstance(program, str) else program
    return ["nvcd-inject", "-o", folder, *shlex.split(flags), "--", *program]


def rows(machine, folder="faults"):
    printed = machine.run(["nvcd-report", folder, "--format", "csv"]).out
    return list(csv.DictReader(io.StringIO(printed)))


def campaign(machine, flags, program, folder="faults"):
    machine.run(command(flags, program, folder), timeout=600)
    return rows(machine, folder)


def outcomes(found):
    return Counter(row["outcome"] for row in found)


def shell(text, cases="low_byte:1"):
    return ["sh", "-c", text.format(shell_line(accesses(cases)))]


@pytest.mark.parametrize("fault", ["input", "load"])
def test_just_the_bits_that_a_kernel_ignores_are_masked(sanitized, fault):
    flags = f"--fault {fault} --runs 40 --seed 5 --compare out"
    found = campaign(sanitized, flags, shell("{} >out", "low_byte:3"))
    assert all((row["outcome"] == "masked") == (int(row["bits"]) >= 8) for row in found)
    [rates] = json.loads(sanitized.run("nvcd-report faults --format json").out)["rates"]["all"]
    assert rates["outcomes"]["masked"]["low"] < 0.75 < rates["outcomes"]["masked"]["high"]
    assert len({(row["block"], row["thread"], row["offset"]) for row in found}) > 25


def test_every_stored_bit_shows_and_has_its_line(sanitized):
    found = campaign(sanitized, "--fault store --runs 6", "low_byte:3")
    assert (outcomes(found), len({row["line"] for row in found} - {""})) == ({"corrupted": 6}, 1)
    table = sanitized.run("nvcd-report faults").out
    assert all(
        it in table for it in ["low_byte", "bit", f".cu:{found[0]['line']}", "100.0% (60-100)"]
    )


def test_a_loaded_value_is_put_back(sanitized):
    def printed(fault):
        flags = f"--fault {fault} --runs 4 --bits 20"
        found = campaign(sanitized, flags, "sum:50", fault)
        again = [command(f"{flags} --run {row['run']}", "sum:50", fault) for row in found]
        return {sanitized.run(it).out for it in again}

    # Only the sum changes, whichever load it was. A changed input stays changed.
    assert (len(printed("load")), len(printed("input")) > 1) == (1, True)


def test_crashes_and_hangs_and_only_its_own_children_are_ended(sanitized):
    bystander = sanitized.start("sleep 600")
    program = shell("sleep 600 & echo $! >>children; {}", "brittle")
    for bit, flags, ending in [
        (0, "", ("crashed", "3")),
        (1, "--timeout 8", ("hung", "")),
        (2, "", ("corrupted", "0")),
    ]:
        flags = f"--fault input --runs 1 --bits {bit} {flags}"
        [row] = campaign(sanitized, flags, program, f"bit{bit}")
        assert (row["outcome"], row["status"]) == ending
    for child in (sanitized.folder / "children").read_text().split():
        status = Path("/proc", child, "status")
        assert not status.exists() or "zombie" in status.read_text()
    assert bystander.poll() is None
    bystander.kill()
    bystander.communicate()


def test_the_same_seed_gives_the_same_rows_whole_in_parts_or_lengthened(sanitized):
    flags, cases = "--fault load --change two-bits", "low_byte:2 sum:30"
    whole = campaign(sanitized, f"{flags} --runs 8", cases, "whole")
    campaign(sanitized, f"{flags} --runs 3", cases)
    tasks = [sanitized.start(command(f"{flags} --runs 8 --part {it}/2", cases)) for it in [1, 2]]
    said = [line for task in tasks for line in sanitized.finish(task).said()]
    assert rows(sanitized) == whole
    assert [sum(it in line for line in said) for it in [" of 8:", "with no fault"]] == [5, 1]
    assert all(len(row["bits"].split()) == 2 for row in whole)
    assert campaign(sanitized, f"{flags} --runs 8 --seed 10", cases, "b") != whole


@pytest.mark.fake_only
class TestOnTheFake:
    @pytest.mark.parametrize(
        ("flags", "keep", "outcome"),
        [
            ("--change zero --bits 8-31", "0xff", "masked"),
            ("--change zero --bits 3-6", "0xffffff87", "corrupted"),
            ("--change random --width 64 --bits 40-63", "0xffffffffff", "masked"),
        ],
    )
    def test_changes_and_widths(self, sanitized, flags, keep, outcome):
        found = campaign(sanitized, f"--fault input --runs 3 {flags}", "low_byte:1")
        assert {(row["keep"], row["outcome"]) for row in found} == {(keep, outcome)}

    def test_sites_are_drawn_by_value_from_the_selected_kernels(self, sanitized):
        flags = "--fault load --runs 4000 --run 1 --kernel-exclude sweep"
        campaign(sanitized, flags, "sum:100 sweep:50:2:1 vecadd:75")
        stored = json.loads((sanitized.folder / "faults/campaign.json").read_text())
        drawn = Counter(site["kernel"] for site in stored["sites"])
        assert stored["population"] == 100 + 2 * 2 * 75
        assert drawn == {"sum": pytest.approx(1000, 0.1), "vecadd": pytest.approx(3000, 0.04)}
        assert "only 1 of 4000 runs" in sanitized.run("nvcd-report faults").err

    @pytest.mark.parametrize("fault", ["input", "store"])
    def test_a_window_of_launches(self, sanitized, fault):
        flags = f"--fault {fault} --runs 3 --bits 0 -k low_byte -s 1 -c 1"
        found = campaign(sanitized, flags, "low_byte:1 sum:3 low_byte:1 low_byte:1")
        assert {(row["launch"], row["outcome"]) for row in found} == {("2", "corrupted")}

    def test_a_judge_and_an_input(self, sanitized):
        (sanitized.folder / "in").write_text("good\n")
        flags = "--fault store --runs 2 --stdin in --judge 'grep -q good'"
        assert outcomes(campaign(sanitized, flags, shell("cat; date +%N; {}"))) == {"masked": 2}

    @pytest.mark.parametrize("fault", ["input", "load"])
    def test_a_fault_that_is_never_reached_is_not_masked(self, sanitized, fault):
        (sanitized.folder / "n").write_text("900")
        program = shell("{}:$(cat n) >/dev/null", "sum")
        campaign(sanitized, f"--fault {fault} --runs 3 --run 1", program)
        (sanitized.folder / "n").write_text("1")
        assert outcomes(campaign(sanitized, f"--fault {fault} --runs 3", program)) == {
            "masked": 1,
            "unreached": 2,
        }
        report = sanitized.run("nvcd-report faults --format json")
        assert (json.loads(report.out)["rates"]["all"][0]["runs"], "no rate" in report.err) == (
            1,
            True,
        )

    @pytest.mark.parametrize(
        ("flags", "program", "cure"),
        [
            ("", "date +%N; {}", "--compare FILE or --judge"),
            ("--compare absent", "sum:3", "did not write absent"),
            ("--judge false", "sum:3", "must exit 0"),
            ("", ["true"], "never started CUDA"),
            ("-k absent", "sum:3", "no selected launch"),
            ("--width 64", "sum:3", "Lower --width"),
            ("", "{0}; {0}", "2 processes"),
            ("--bits 32", "sum:3", "Raise --width"),
            ("--bits 7-3", "sum:3", "the lower first"),
            ("-k regex:(", "sum:3", "("),
            ("--runs 100001", "sum:3", "100000"),
        ],
    )
    def test_refusals_name_the_cure(self, sanitized, flags, program, cure):
        program = shell(program) if "{" in program else program
        assert cure in sanitized.run(command(f"--fault load {flags}", program), 125).err
        assert not (sanitized.folder / "faults/campaign.json").exists()

    def test_what_graphs_keep_out_is_said(self, sanitized):
        result = sanitized.run(command("--fault store", graphs("capture k=2 made replay")), 125)
        assert "graphs off" in result.err

    def test_another_campaigns_folder_is_left_alone(self, sanitized):
        before = campaign(sanitized, "--fault input --runs 1", "sum:3")
        assert (
            "another folder" in sanitized.run(command("--fault input --seed 2", "sum:3"), 125).err
        )
        assert rows(sanitized) == before

    def test_an_interrupted_campaign_resumes(self, sanitized):
        (sanitized.folder / "pause").touch()
        program = shell(
            "{}; while [ -e pause -a -e faults/run-1.json ]; do touch began; sleep 0.1; done"
        )
        first = sanitized.start(command("--fault input --runs 3 --timeout 600", program))
        while not (sanitized.folder / "began").exists() and first.poll() is None:
            time.sleep(0.05)
        first.send_signal(signal.SIGINT)
        sanitized.finish(first, -signal.SIGINT)
        assert len(rows(sanitized)) == 1
        (sanitized.folder / "pause").unlink()
        assert len(campaign(sanitized, "--fault input --runs 3", program)) == 3

    def test_nvcd_run_injects_nothing(self, sanitized):
        sanitized.measure("k=3", NVCD_INJECTION="order")
        assert sanitized.sequence() == [3]
        assert sanitized.run(scene("k=3"), NVCD_INJECTION="order").err == ""

    def test_a_stored_campaign_opens_as_saved_by_an_editor_and_damage_is_named(self, machine):
        folder = shutil.copytree(RECORDED.with_name("campaign-v1"), machine.folder / "faults")
        before = rows(machine)
        assert outcomes(before) == {"masked": 3, "corrupted": 1}
        for file in folder.iterdir():
            file.write_text(
                json.dumps(json.loads(file.read_text()), indent=1), "utf-16", newline="\r\n"
            )
        assert rows(machine) == before
        (folder / "run-2.json").write_text("{")
        assert "run-2.json" in machine.run("nvcd-report faults", 2).err
