"""Hardware counters of NVIDIA GPUs, from Python.

with nvcd.measure("dram_read,instructions") as result:
    with nvcd.region("forward"):
        model(batch)
print(result.total("dram_read"))
"""

from ._measure import Measurement, measure, region
from ._native import Error
from ._run import Row, Run, Value, Verdict, load

__all__ = ["Error", "Measurement", "Row", "Run", "Value", "Verdict", "load", "measure", "region"]
