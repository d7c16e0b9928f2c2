"""nvcd-info, against the real CUPTI's catalog and scheduler."""

import json
import random

import pytest
from harness import ROOT

SETS = ["overview", "memory", "cache", "flops", "tensor", "branch", "stalls", "roofline"]


def ask(machine, *arguments, chip="GH100"):
    return json.loads(
        machine.without_gpu().run(["nvcd-info", "--chip", chip, "--json", *arguments]).out
    )


def test_check_reads_a_counter(machine):
    assert "counted exactly" in machine.run("nvcd-info --check").out


def test_a_devices_groups_are_the_committed_ones(machine):
    result = machine.run("nvcdinfo -d 0 -n 5", timeout=600)
    assert result.out.startswith("GPU 0\n\tgpu_name = ")
    assert "\tgpu_uuid = GPU-" in result.out
    assert (
        "|INFO|Processing domain: domain_dram\n|INFO|\tNumber of events available in" in result.out
    )
    written, committed = (
        machine.folder / "cupti_group_info/device_0",
        ROOT / "cupti_group_info/GH100",
    )
    assert {it.name: it.read_text() for it in written.iterdir()} == {
        it.name: it.read_text() for it in committed.iterdir()
    }


@pytest.mark.fake_only
class TestWithNoGpu:
    @pytest.mark.parametrize("chip", ["GH100", "GA100"])
    def test_committed_groups_hold_each_counter_once(self, machine, chip):
        folder = ROOT / "cupti_group_info" / chip
        lines = [
            line
            for file in sorted(folder.glob("domain_*.csv"))
            for line in file.read_text().split()
        ]
        names = ",".join(lines).split(",") + (folder / "multipass.csv").read_text().split()
        counters = [
            it["name"] for it in ask(machine, "--list", chip=chip) if it["kind"] == "counter"
        ]
        assert sorted(names) == counters
        assert max(line.count(",") for line in lines) == 4
        assert chip != "GH100" or len(lines) <= 700
        for line in random.Random(1).sample(lines, 10):
            assert ask(machine, "--plan", line, chip=chip)["replay"]["passes"] == 1

    @pytest.mark.parametrize("chip", ["GA100", "AD102", "GH100", "GB100"])
    def test_every_set_plans(self, machine, chip):
        passes = {name: ask(machine, "--plan", f"set:{name}", chip=chip)["passes"] for name in SETS}
        assert passes["overview"] == 1
        assert max(passes.values()) < 10

    def test_old_names(self, machine):
        assert sum(it["kind"].startswith("old") for it in ask(machine, "--list")) >= 205
        assert "ffma_pred_on.sum * 2" in ask(machine, "--explain", "FLOP_COUNT_SP")["formula"]
        assert ask(machine, "--explain", "warp_execution_efficiency")["unit"] == "percent"
        assert ask(machine, "--explain", "l2_read_throughput")["unit"] == "byte/second"

    def test_explains_domains_and_sets(self, machine):
        assert "L2" in ask(machine, "--explain", "domain_lts")["description"]
        assert ask(machine, "--explain", "MEM")["name"] == "memory"

    @pytest.mark.parametrize(
        ("arguments", "message"),
        [
            ("--chip GH999 -n 5", "It knows: "),
            ("--chip GH100 --explain domain_a", "domain_sm"),
            ("--chip GH100 --explain tex_cache_transactions", "no counterpart"),
            ("--chip GH100 --plan bytes_read", "nearest are dram__bytes_read"),
            ("--chip GH100 --plan x=1+", "cannot be read"),
            ("--chip GH100 --list '('", "not a regular expression"),
            ("--chip GH100 -n 0", "invalid value"),
            ("-d 0 -n 5", "no NVIDIA driver"),
        ],
    )
    def test_bad_input(self, machine, arguments, message):
        assert message in machine.without_gpu().run(f"nvcd-info {arguments}", 2).err

    def test_a_device_that_does_not_exist(self, machine):
        assert "there is no device 4: 1 visible" in machine.run("nvcd-info -d 4 -n 5", 2).err
