"""The wheel that TEST_WHEEL names, installed in a new environment beside the machine's PyTorch."""

import os
import sys
import sysconfig

import pytest
from harness import ROOT

pytestmark = pytest.mark.gpu_only

TRAIN = ROOT / "tests/workloads/train.py"
SCRIPT = f"""
import nvcd, runpy, sys
sys.argv = ["train.py", "1"]
with nvcd.measure("sm__warps_launched", engine="range", output="measured"):
    runpy.run_path("{TRAIN}")

def counts(folder):
    return [(it.kernel, it["sm__warps_launched"]) for it in nvcd.load(folder, by="launch").rows]

assert counts("measured") == counts("launched")
assert {{value.quality for _, value in counts("measured")}} == {{"exact"}}
print(len(counts("measured")), "launches agree")
"""


@pytest.mark.skipif("TEST_WHEEL" not in os.environ, reason="TEST_WHEEL names no wheel")
def test_nvcd_run_and_nvcd_measure_give_the_same_counts(machine):
    tools = machine.folder / "env/bin"
    machine.env = {"HOME": machine.folder, "PATH": f"{tools}:/usr/bin:/bin"}
    machine.env["LD_LIBRARY_PATH"] = os.environ.get("LD_LIBRARY_PATH")
    machine.run([sys.executable, "-m", "venv", "--without-pip", "env"])
    [packages] = machine.folder.glob("env/lib/*/site-packages")
    (packages / "torch.pth").write_text(sysconfig.get_path("purelib"))
    wheel = os.path.abspath(os.environ["TEST_WHEEL"])
    machine.run([tools / "python", "-m", "pip", "install", "--no-index", wheel])
    flags = ["-e", "sm__warps_launched", "--engine", "range", "-o", "launched"]
    machine.run([tools / "nvcd-run", *flags, "--", tools / "python", TRAIN, "1"], timeout=120)
    assert "launches agree" in machine.run([tools / "python", "-c", SCRIPT], timeout=120).out
