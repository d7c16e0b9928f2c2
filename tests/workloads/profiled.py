"""Warm steps of train.py or of an eager decode.py, in the NVTX range `steps`.

Usage: python3 profiled.py train|decode STEPS [ops|busy]
With a third word torch.profiler watches them, and its launches by operator, or the percentage of
the time for which it saw the GPU at work, are printed as JSON.
"""

import json
import runpy
import sys
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch.profiler import ProfilerActivity, profile


def step_of(name: str) -> Callable[[], object]:
    sys.argv[1:] = ["1"]
    names = runpy.run_path(str(Path(__file__).with_name(f"{name}.py")))
    return names["step"] if name == "train" else names["decoder"]()[0]


def run(step: Callable[[], object], steps: int) -> None:
    with torch.cuda.nvtx.range("steps"):
        for _ in range(steps):
            step()
        torch.cuda.synchronize()


def launches_by_operator(events: list[Any]) -> Counter[str]:
    # The profiler's own events have kernels too.
    operators = (it for it in events if "::" in it.name)
    work = ((operator.name, it.name) for operator in operators for it in operator.kernels)
    return Counter(op for op, name in work if not name.startswith(("Memcpy", "Memset")))


def busy_share(events: list[Any]) -> float:
    on_gpu = [it for it in events if it.device_type == torch.autograd.DeviceType.CUDA]
    spans = sorted((it.time_range.start, it.time_range.end) for it in on_gpu)
    busy, reached = 0.0, spans[0][0]
    for start, end in spans:
        busy += max(0, end - max(start, reached))
        reached = max(reached, end)
    return 100 * busy / (reached - spans[0][0])


name, steps, *asked = sys.argv[1:]
step = step_of(name)
step()
torch.cuda.synchronize()
if not asked:
    run(step, int(steps))
else:
    # Recording operators slows the host, which would leave the GPU more idle.
    host = [ProfilerActivity.CPU] if asked == ["ops"] else []
    with profile(activities=[ProfilerActivity.CUDA, *host]) as watched:
        run(step, int(steps))
    print(json.dumps((launches_by_operator if host else busy_share)(watched.events())))
