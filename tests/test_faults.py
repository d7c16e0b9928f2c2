"""An unfit machine, or a CUPTI that fails: one message, and the program intact."""

import pytest
from harness import scene

pytestmark = pytest.mark.fake_only


@pytest.fixture(autouse=True)
def on_the_range_engine(machine):
    machine.env["NVCD_ENGINE"] = "range"


UNFIT = [
    ({"FAKE_FAIL": "cuptiProfilerInitialize:35"}, "NVreg_RestrictProfilingToAdminUsers"),
    ({"FAKE_FAIL": "cuptiRangeProfilerEnable:26"}, "dcgmi profile --pause"),
    ({"FAKE_FAIL": "cuptiProfilerInitialize:43"}, "MIG"),
    ({"FAKE_QUIRKS": "mps"}, "nvidia-cuda-mps-control"),
    ({"FAKE_QUIRKS": "wsl"}, "WSL"),
    ({"FAKE_GPUS": "GV100"}, "pip install nvidia-cuda-cupti-cu12"),
    ({"NVCD_CUPTI_PATH": "/none/libcupti.so"}, "pip install"),
    ({"FAKE_DRIVER": "12040"}, "the driver for CUDA 12"),
]

CALLS = [
    "cuptiSubscribe_v2",
    "cuptiEnableCallback",
    "cuptiDeviceGetChipName",
    "cuptiProfilerHostInitialize",
    "cuptiProfilerHostGetConfigImage",
    "cuptiProfilerHostEvaluateToGpuValues",
    "cuCtxRecordEvent",
    "cuEventQuery",
    *(
        f"cuptiRangeProfiler{name}"
        for name in [
            "GetCounterDataSize",
            "SetConfig",
            "Start",
            "PushRange",
            "PopRange",
            "Stop",
            "DecodeData",
        ]
    ),
]


@pytest.mark.parametrize(("env", "cure"), UNFIT)
def test_an_unfit_machine(machine, env, cure):
    result = machine.by_way("preload", scene("k=1 k=2"), **env)
    assert result.out == "scene: ok\n"
    assert result.times_said(cure) == len(result.said()) == 1
    assert set(machine.values().values()) <= {"missing"}
    assert not machine.report()["complete"]
    assert not any("verdict" in row for row in machine.report()["rows"])
    assert cure in machine.run("nvcd-info --check", 2, **env).out


@pytest.mark.parametrize(
    ("env", "cure"),
    [
        ({"FAKE_FAIL": "cuInit:34"}, "`stubs` folder"),
        ({"CUDA_VISIBLE_DEVICES": ""}, "CUDA_VISIBLE_DEVICES"),
        ({"NVCD_DEVICES": "3"}, "there is no device 3"),
        UNFIT[0],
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
    assert set(machine.values().values()) <= {"missing"}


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
