"""A small model that torch.compile turns into a CUDA graph.

Usage: python3 compiled.py STEPS.  The checksum it prints must not change under a profiler.
"""

import sys

import torch
from torch import nn

torch.manual_seed(0)
torch.set_grad_enabled(False)
# No reductions, since the compiler picks their kernels by timing and each rounds differently.
layers = nn.Sequential(nn.Linear(256, 512), nn.GELU(), nn.Linear(512, 256), nn.Tanh())
model = torch.compile(layers.cuda(), mode="reduce-overhead")
state = torch.randn(64, 256, device="cuda")

steps = int(sys.argv[1])
for _ in range(steps):
    torch.compiler.cudagraph_mark_step_begin()
    state = state + model(state)
print(f"known: {steps} steps, checksum {state.abs().sum().item():.3f}")
