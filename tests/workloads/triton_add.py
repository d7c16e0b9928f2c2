"""Three launches of a Triton kernel of 16 programs, with 4 warps each."""

import torch
import triton
import triton.language as tl


@triton.jit
def add_one(values, block: tl.constexpr):
    offsets = tl.program_id(0) * block + tl.arange(0, block)
    tl.store(values + offsets, tl.load(values + offsets) + 1)


values = torch.zeros(16 * 1024, device="cuda")
for _ in range(3):
    add_one[(16,)](values, block=1024, num_warps=4)
assert values.cpu().eq(3).all()
