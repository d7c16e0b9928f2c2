"""A 1B-parameter language model decoding a token at a time, from a CUDA graph or eagerly.

Usage: python3 decode.py STEPS [graph|eager] [soak].  Its checksum must not change under a profiler.
The timed steps lie between cudaProfilerStart and cudaProfilerStop. Each reads 1.9 GB of weights.
A soak prints the time and both memories at each fifth of the way.
"""

import resource
import sys
import time
from collections.abc import Callable
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn

WIDTH, HEADS, HIDDEN, LAYERS, BATCH, CONTEXT = 2048, 16, 7168, 16, 4, 256


def rotate(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    low, high = x.chunk(2, dim=-1)
    return x * cos + torch.cat((-high, low), dim=-1) * sin


class Attention(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.qkv = nn.Linear(WIDTH, 3 * WIDTH, bias=False)
        self.out = nn.Linear(WIDTH, WIDTH, bias=False)
        self.keys, self.values = torch.randn(2, BATCH, HEADS, CONTEXT, WIDTH // HEADS)
        self.cos, self.sin = torch.rand(2, WIDTH // HEADS)

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = self.qkv(x).view(BATCH, 3, HEADS, 1, -1).unbind(1)
        self.keys[:, :, -1:] = rotate(k, self.cos, self.sin)
        self.values[:, :, -1:] = v
        mixed = F.scaled_dot_product_attention(
            rotate(q, self.cos, self.sin), self.keys, self.values
        )
        return self.out(mixed.reshape(BATCH, WIDTH))


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.first_norm, self.second_norm = nn.RMSNorm(WIDTH), nn.RMSNorm(WIDTH)
        self.attention = Attention()
        self.up = nn.Linear(WIDTH, 2 * HIDDEN, bias=False)
        self.down = nn.Linear(HIDDEN, WIDTH, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.attention(self.first_norm(x))
        gate, value = self.up(self.second_norm(x)).chunk(2, dim=-1)
        return x + self.down(F.silu(gate) * value)


def decoder() -> tuple[Callable[[], None], Tensor]:
    """A step, and the state that each step feeds into the next."""
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    torch.set_default_device("cuda")
    torch.set_default_dtype(torch.bfloat16)
    model = nn.Sequential(*(Block() for _ in range(LAYERS)), nn.RMSNorm(WIDTH))
    state = torch.randn(BATCH, WIDTH)

    def step() -> None:
        state.copy_(model(state))

    step()
    return step, state


def captured(step: Callable[[], None]) -> Callable[[], None]:
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    return graph.replay


def soak(step: Callable[[], None], steps: int) -> None:
    for _ in range(5):
        start = time.perf_counter()
        for _ in range(steps // 5):
            step()
        torch.cuda.synchronize()
        each = (time.perf_counter() - start) / (steps // 5) * 1e3
        free, total = torch.cuda.mem_get_info()
        host = int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()
        print(f"known: {each:.3f} ms/step, host {host >> 20} MB, GPU {(total - free) >> 20} MB")


if __name__ == "__main__":
    steps = int(sys.argv[1])
    step, state = decoder()
    if "eager" not in sys.argv:
        step = captured(step)
    step()
    torch.cuda.synchronize()
    if "soak" in sys.argv:
        soak(step, steps)
        sys.exit()
    torch.cuda.profiler.start()
    start = time.perf_counter()
    for _ in range(steps):
        step()
    torch.cuda.synchronize()
    took = time.perf_counter() - start
    torch.cuda.profiler.stop()
    checksum = state.float().abs().sum().item()
    print(f"known: {steps} steps, {took / steps * 1e3:.3f} ms/step, checksum {checksum:.3f}")
