"""model.py's layers under Inductor. Usage: compiled_model.py CASE."""

import sys

import torch
from model import Block, Net, inputs, net, train
from torch import nn
from torch._inductor import config

# Nearly each result is then an allocation, which launches. No kernel needs a C++ compiler.
config.allow_buffer_reuse, config.cpp.vec_isa_ok = False, False


def whole():
    model = torch.compile(net, fullgraph=True)
    train(model)
    print(net.layers[0].up.weight.grad.sum().item())


def by_layer():
    for layer in net.layers:
        layer.compile()
    net(inputs)


@torch.compile
def apply(layer, x):
    return layer(x)


class Chooser(Net):
    def forward(self, x):
        return apply(self.layers[2], apply(self.layers[1], x))


class Direct(Net):
    def forward(self, x):
        return torch.compile(self.layers[1].forward)(x)


def decorated(function):
    def wrapper(*arguments):
        return function(*arguments)

    return wrapper


class Decorated(Net):
    forward = decorated(Net.forward)


class WithoutSelf(Block):
    def forward(block, x):
        return block.up(x)


class Given(nn.Module):
    def forward(self, *arguments):
        return arguments[0].up(inputs)


def in_buckets():
    group = torch.distributed
    group.init_process_group("gloo", store=group.HashStore(), rank=0, world_size=1)
    model = Net()
    # Each layer's weights then fill a bucket, which is where the compiler cuts.
    for layer in model.layers:
        layer.up, layer.down = nn.Linear(2, 1 << 17, bias=False), nn.Linear(1 << 17, 2, bias=False)
    torch.compile(nn.parallel.DistributedDataParallel(model, bucket_cap_mb=1))(inputs)
    group.destroy_process_group()


def in_partitions():
    # With CUDA graphs, kernels are in functions of their own. The CPU's are never put there.
    from torch._inductor.scheduler import Scheduler

    Scheduler.should_partition = lambda *_, **__: None
    with config.patch(graph_partition=True):
        torch.compile(Net())(inputs)


def forms():
    import nvcd

    cases = {
        "by layer": by_layer,
        "argument": lambda: Chooser()(inputs),
        "direct": lambda: Direct()(inputs),
        "sequence": lambda: torch.compile(nn.Sequential(Block()))(inputs),
        "decorated": lambda: torch.compile(Decorated())(inputs),
        "given": lambda: torch.compile(Given())(Block()),
        "no self": lambda: torch.compile(WithoutSelf())(inputs),
        "buckets": in_buckets,
    }
    if getattr(config, "graph_partition", False):
        cases["partitions"] = in_partitions
    found = {}
    for name, case in cases.items():
        torch.compiler.reset()
        with nvcd.measure("sm__warps_launched", stacks=True) as run:
            case()
        rows = run.grouped("module").rows
        found[name] = {row.details["module"]: row["sm__warps_launched"].value for row in rows}
    print(found)


{"whole": whole, "forms": forms}[sys.argv[1]]()
