"""A Triton product that keeps the tensor cores of one SM busy, and leaves the other SMs idle."""

import torch
import triton
import triton.language as tl

INNER = 1 << 16


@triton.jit
def one_block(a, b, c, INNER: tl.constexpr):
    edge, step = tl.arange(0, 128), tl.arange(0, 64)
    total = tl.zeros((128, 128), tl.float32)
    for start in range(0, INNER, 64):
        left = tl.load(a + edge[:, None] * INNER + (start + step)[None, :])
        total = tl.dot(left, tl.load(b + (start + step)[:, None] * 128 + edge[None, :]), total)
    tl.store(c + edge[:, None] * 128 + edge[None, :], total)


a, b = torch.ones(2, 128 * INNER, device="cuda", dtype=torch.bfloat16)
c = torch.empty(128, 128, device="cuda")
one_block[(1,)](a, b, c, INNER, num_warps=8)
print("known:", "right" if bool((c == INNER).all()) else "WRONG")
