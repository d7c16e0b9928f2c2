"""An unfit machine, or a CUPTI that fails: one message, and the program intact."""

import pytest
from harness import scene

pytestmark = pytest.mark.fake_only


@pytest.fixture(autouse=True)
def on_the_range_engine(machine):
    machine.env["NVCD_ENGINE"] = "range"


# How far nvcd had got when the fault came, which decides what it can say of the launches.
UNSEEN, UNPLANNED, PLANNED = "unseen", "unplanned", "planned"

NO_PERMISSION = ({"FAKE_FAIL": "cuptiProfilerInitialize:35"}, "NVreg_RestrictProfilingToAdminUsers")
UNFIT = [
    (*NO_PERMISSION, UNPLANNED),
    ({"FAKE_FAIL": "cuptiRangeProfilerEnable:26"}, "dcgmi profile --pause", PLANNED),
    ({"FAKE_FAIL": "cuptiProfilerInitialize:43"}, "MIG", UNPLANNED),
    ({"FAKE_QUIRKS": "mps"}, "nvidia-cuda-mps-control", PLANNED),
    ({"FAKE_QUIRKS": "wsl"}, "WSL", PLANNED),
    ({"FAKE_GPUS": "GV100"}, "pip install nvidia-cuda-cupti-cu12", UNPLANNED),
    ({"NVCD_CUPTI_PATH": "/none/libcupti.so"}, "pip install", UNSEEN),
    ({"FAKE_DRIVER": "12040"}, "the driver for CUDA 12", UNSEEN),
]

CALLS = {
    "cuptiSubscribe_v2": UNSEEN,
    "cuptiEnableCallback": UNSEEN,
    "cuptiDeviceGetChipName": UNPLANNED,
    "cuptiProfilerHostInitialize": UNPLANNED,
    "cuptiProfilerHostGetConfigImage": UNPLANNED,
    "cuptiProfilerHostEvaluateToGpuValues": PLANNED,
    "cuCtxRecordEvent": PLANNED,
    "cuEventQuery": PLANNED,
    "cuptiRangeProfilerGetCounterDataSize": PLANNED,
    "cuptiRangeProfilerSetConfig": PLANNED,
    "cuptiRangeProfilerStart": PLANNED,
    "cuptiRangeProfilerPushRange": PLANNED,
    "cuptiRangeProfilerPopRange": PLANNED,
    "cuptiRangeProfilerStop": PLANNED,
    "cuptiRangeProfilerDecodeData": PLANNED,
}


def assert_both_launches_are_accounted_for(machine, stage, places):
    """With no plan there is no metric, and so no value that could be missing."""
    assert machine.values() == dict.fromkeys(places if stage == PLANNED else [], "missing")
    report, seen = machine.report(), 0 if stage == UNSEEN else 2
    launches = report["launches"]
    assert (launches["seen"], sum(launches["lost"].values())) == (seen, seen)
    assert (launches["measured"], report["complete"]) == (0, False)


@pytest.mark.parametrize(("env", "cure", "stage"), UNFIT)
def test_an_unfit_machine(machine, env, cure, stage):
    result = machine.by_way("preload", scene("k=1 k=2"), **env)
    assert result.out == "scene: ok\n"
    assert result.times_said(cure) == len(result.said()) == 1
    assert_both_launches_are_accounted_for(machine, stage, ["bump"])
    assert not any("verdict" in row for row in machine.report()["rows"])
    assert cure in machine.run("nvcd-info --check", 2, **env).out


@pytest.mark.parametrize(
    ("env", "cure"),
    [
        ({"FAKE_FAIL": "cuInit:34"}, "`stubs` folder"),
        ({"CUDA_VISIBLE_DEVICES": ""}, "CUDA_VISIBLE_DEVICES"),
        ({"NVCD_DEVICES": "3"}, "there is no device 3"),
        NO_PERMISSION,
    ],
)
def test_nvcd_run_refuses_before_the_program_starts(machine, env, cure):
    result = machine.measure("say=started", status=125, **env)
    assert (result.out, result.times_said(cure), len(result.said())) == ("", 1, 1)
    assert list(machine.folder.iterdir()) == []


@pytest.mark.parametrize("call", CALLS)
def test_any_call_may_fail(machine, call):
    steps = scene("push=a k=1 pop push=b k=2 pop")
    result = machine.by_way("preload", steps, NVCD_PER="region", FAKE_FAIL=f"{call}:999")
    assert result.times_said(call) == len(result.said()) == 1
    assert_both_launches_are_accounted_for(machine, CALLS[call], ["a", "b"])


@pytest.mark.parametrize(
    "call", ["Enable", "SetConfig", "Start", "DecodeData", "CounterDataGetSampleInfo"]
)
def test_any_call_of_the_sampler_may_fail(machine, call):
    env = {"NVCD_ENGINE": "sampler", "FAKE_FAIL": f"cuptiPmSampling{call}:999"}
    result = machine.by_way("preload", scene("k=1 k=2"), **env)
    assert result.times_said(call) == len(result.said()) == 1
    assert machine.values() == {"bump": "missing"}


def test_counters_seized_between_batches(machine):
    result = machine.measure("k=1 name=later k=2 k=3", FAKE_FAIL="cuptiRangeProfilerStart:26:2")
    assert machine.values() == {"bump": 1, "later": "missing"}
    assert "2 skipped (the GPU's counters are busy" in result.err


def test_nan_is_missing(machine):
    machine.measure("k=1", FAKE_QUIRKS="nan")
    assert machine.values() == {"bump": "missing"}


@pytest.mark.parametrize("quirk", ["drop_first_batch", "no_auto_ranges"])
def test_lost_ranges_are_missing_and_the_run_goes_on(machine, quirk):
    machine.measure("k=1 name=later k=2 k=3", FAKE_QUIRKS=quirk)
    assert machine.values() == {"bump": "missing", "later": 5}
