"""--stacks, and rows by operator, module and caller."""

import ast
import functools
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from harness import ENGINES, HOOK, ROOT, WARPS, c_program, value

PROGRAMS = ROOT / "tests/programs"
# Each is a Python with a PyTorch for the CPU.
TORCHES = list(filter(None, os.environ.get("TEST_TORCH_PYTHONS", "").split(":")))
OTHERS = sorted(Path.home().glob(".pyenv/versions/3.*/bin/python"))
READ = [it for it in OTHERS if re.fullmatch(r"3\.(9|1[0-4])\.\d+", it.parts[-3])]
PYTHONS = [sys.executable, *TORCHES, *READ]

with_torch = pytest.mark.parametrize("python", TORCHES)


def line(name, mark):
    """The place of the line that ends in this comment."""
    lines = (PROGRAMS / name).read_text().splitlines()
    found = (n for n, it in enumerate(lines, 1) if it.endswith((f"# {mark}", f"// {mark}")))
    return f"{name}:{next(found)}"


def totals(machine, by, flags="", backward=False):
    rows = machine.rows(by, flags=flags)
    return {row[by]: value(row) for row in rows if row["backward"] == str(backward).lower()}


def with_driver_in_a_package(machine):
    """The program's folder has no driver.py, so that its frames are a library's."""
    (machine.folder / "site-packages").mkdir()
    shutil.copy(PROGRAMS / "driver.py", machine.folder / "site-packages")
    shutil.copy(PROGRAMS / "callers.py", machine.folder)
    machine.env["PYTHONPATH"] = str(machine.folder / "site-packages")


def python_lines():
    marks = {"inner": 3, "top": 5, "captured": 28}
    return {line("callers.py", mark): warps for mark, warps in marks.items()}


@pytest.mark.parametrize("python", PYTHONS, ids=str)
def test_python_launches_and_graph_nodes_have_their_lines(machine, python):
    with_driver_in_a_package(machine)
    done = machine.nvcd_run(f"-e {WARPS} --stacks --graphs nodes", [python, "-Xdev", "callers.py"])
    assert totals(machine, "caller") == python_lines()
    assert {row["function"] for row in machine.rows("caller")} == {"größe", "<module>", "in_graph"}
    assert "--stacks" not in done.err


@pytest.mark.parametrize("way", [*ENGINES, "--timeline", "--sample 2"])
def test_every_way_gives_the_lines_and_leaves_other_rows_as_they_are(machine, way):
    with_driver_in_a_package(machine)
    program, flags = [sys.executable, "callers.py"], f"-e {WARPS} --graphs nodes {way}"
    machine.nvcd_run(flags, program)
    plain = [(row["kernel"], row["launches"]) for row in machine.rows()]
    machine.nvcd_run(f"{flags} --stacks", program)
    assert [(row["kernel"], row["launches"]) for row in machine.rows()] == plain
    launches = {row["caller"]: int(row["launches"]) for row in machine.rows("caller")}
    assert launches == dict(zip(python_lines(), [3, 1, 4], strict=True))


def test_the_users_own_sitecustomize_runs_under_a_bare_preload_too(machine):
    with_driver_in_a_package(machine)
    (machine.folder / "site-packages/sitecustomize.py").write_text("mark = print('own') or 7")
    code = "import callers, sitecustomize, sys; print(sitecustomize.mark, sys.path)"
    plain = machine.run([sys.executable, "-c", code]).out
    assert plain.startswith("own\n7 ")
    assert machine.by_way("preload", [sys.executable, "-c", code], NVCD_STACKS=1).out == plain
    assert line("callers.py", "top") in totals(machine, "caller")


def test_a_python_that_is_too_old_is_named_and_measured(machine):
    old = next(Path.home().glob(".pyenv/versions/3.8*/bin/python"), None)
    if not old:
        pytest.skip("there is no Python 3.8")
    code = (PROGRAMS / "driver.py").read_text().replace("import cache,", "import lru_cache,")
    done = machine.nvcd_run(
        f"-e {WARPS} --stacks", [old, "-c", code.replace("@cache", "@lru_cache") + "launch(3)"]
    )
    assert done.times_said("cannot read the frames of Python 3.8") == 1
    assert machine.values() == {"idle": 3}


@pytest.mark.fake_only
@pytest.mark.parametrize("flags", ["-g -O0", "-g -O2", "-O0", "-s"])
def test_native_launches_have_a_line_or_a_function_or_a_file(machine, flags):
    source = "tests/programs/callers.cpp"
    program = c_program(source, *flags.split(), "-fno-optimize-sibling-calls", compiler="c++")
    machine.nvcd_run(f"-e {WARPS} --stacks", [program])
    lines = {line("callers.cpp", "step"): 6, line("callers.cpp", "main"): 5}
    expected = {"-O0": {"step": 6, "main": 5}, "-s": {"callers": 11}}.get(flags, lines)
    assert totals(machine, "caller") == expected


@pytest.mark.parametrize("graph", [("", ""), ("capture", "captured graph")])
def test_xlas_scopes_are_modules(machine, graph):
    function = "push=XlaModule:#prefix=jit(step),hlo_module=jit_step,program_id=1#"
    forward = "push=Thunk:#name=jvp(Net)/up,hlo_op=gemm.1# k=2 pop"
    backward = "push=Thunk:#name=transpose(jvp(Net))/up,hlo_op=fusion.7# k=5 pop"
    steps = f"{function} {graph[0]} {forward} {backward} {graph[1]} pop"
    machine.measure(steps, "--stacks --graphs nodes")
    assert totals(machine, "module") == {"(jit(step))": 2, "Net": 2, "Net.up": 2}
    assert totals(machine, "module", backward=True)["Net.up"] == 5
    assert (totals(machine, "op"), totals(machine, "op", backward=True)) == (
        {"gemm": 2},
        {"fusion": 5},
    )


def test_stacks_are_stored_once(machine):
    machine.measure("times=50 ( k=1 )", "--stacks")
    assert machine.files()[0].read_text().count('{"site"') == 1


def test_a_view_that_needs_stacks_says_so(machine):
    assert "Leave out --per" in machine.measure("k=1", "--stacks --per region", 125).err
    machine.measure("k=1")
    assert "nvcd-run --stacks" in machine.run("nvcd-report run --by module", 2).err


def run_model(machine, python, case, is_measured=True, options=(), name="model.py"):
    shim = c_program("tests/programs/launch_on_allocation.c", "-shared", "-fPIC")
    env = {"LD_PRELOAD": shim, "PYTHONPATH": ROOT / "python", "OMP_NUM_THREADS": 1}
    if is_measured:
        env |= {"LD_PRELOAD": f"{shim}:{HOOK}", "NVCD_STACKS": 1}
        env |= {"BENCH_EVENTS": WARPS, "NVCD_OUTPUT": "run"}
    return machine.run([python, *options, PROGRAMS / name, case], **env)


FORWARD = {"(Net)": 36, "layers": 36} | {
    f"layers.{n}{part}": warps
    for n in range(3)
    for part, warps in {"": 12, ".up": 8, ".down": 2}.items()
}


@pytest.mark.fake_only
@with_torch
def test_a_models_launches_have_their_operator_module_and_line(machine, python):
    assert run_model(machine, python, "train").said() == []
    assert totals(machine, "op") == {"aten::mm": 30, "aten::add": 6}
    assert totals(machine, "module") == FORWARD
    assert totals(machine, "caller") == {line("model.py", "up"): 24, line("model.py", "down"): 12}

    # The gradient of each layer's input is as wide as that input. The first layer's is not needed.
    backward = totals(machine, "module", backward=True)
    assert [backward[f"layers.{n}.down"] for n in range(3)] == [8, 8, 8]
    assert ("layers.0.up" not in backward, backward["layers.1.up"] >= 2) == (True, True)
    assert "" not in backward
    assert totals(machine, "op", backward=True)["aten::mm"] == 28
    assert totals(machine, "caller", backward=True)[line("model.py", "down")] == 24

    folded = totals(machine, "module", "--fold-numbers")
    assert folded == {
        "(Net)": 36,
        "layers": 36,
        "layers.#": 36,
        "layers.#.up": 24,
        "layers.#.down": 6,
    }
    assert list(totals(machine, "module", "--depth 1")) == ["(Net)", "layers"]
    table = machine.run("nvcd-report run --by module").out.splitlines()
    assert [it.split()[0] for it in table[1:3]] == ["(Net)", "layers"]
    # The layers are alike, so any of them can have taken longest.
    assert re.match(r"    layers\.[012] ", table[3])
    flame = machine.run("nvcd-report run --by module --format folded").out
    assert "Net;layers;2;up;aten::mm;idle 8\n" in flame
    assert "(backward);Net;layers;2;down;aten::mm;idle 8\n" in flame


@pytest.mark.fake_only
@with_torch
@pytest.mark.parametrize("case", ["compile", "profile"])
def test_compiled_graphs_and_the_profiler_are_as_without_nvcd(machine, python, case):
    plain = run_model(machine, python, case, is_measured=False)
    assert run_model(machine, python, case).out == plain.out != ""
    assert totals(machine, "op")["aten::mm"] == 30


@functools.cache
def torch_minor(python):
    ask = "import importlib.metadata as it; print(it.version('torch').split('.')[1])"
    return int(subprocess.check_output([python, "-c", ask]))


def run_compiled(machine, python, case, is_measured=True):
    if torch_minor(python) < 7:
        pytest.skip("this PyTorch does not say what its generated lines were traced from")
    machine.env["TORCHINDUCTOR_CACHE_DIR"] = str(machine.folder / "generated")
    shutil.rmtree(machine.folder / "run", ignore_errors=True)
    return run_model(machine, python, case, is_measured, name="compiled_model.py")


@pytest.mark.fake_only
@with_torch
def test_compiled_kernels_have_the_module_and_line_that_they_were_traced_from(machine, python):
    done = run_compiled(machine, python, "whole")
    assert done.said() == []
    modules, callers = totals(machine, "module"), totals(machine, "caller")
    assert [modules[f"_orig_mod.layers.{n}.up"] for n in range(3)] == [8, 8, 8]
    assert (modules["_orig_mod"], callers[line("model.py", "up")]) == (30, 24)
    # The last product is fused with the layer's own sum. Older releases forget where that was.
    if torch_minor(python) >= 13:
        assert [modules[f"_orig_mod.layers.{n}"] for n in range(3)] == [10, 10, 10]
        assert callers[line("model.py", "down")] == 6
    # The first layer's gradient may go into memory that is used again, which launches nothing.
    backward = totals(machine, "module", backward=True)
    downs = [backward.get(f"_orig_mod.layers.{n}.down", 0) for n in range(3)]
    assert downs[1:] == [8, 8]
    assert totals(machine, "caller", backward=True)[line("model.py", "down")] == sum(downs)

    # A run with no nvcd finds its code in the cache, so the compiler's keys are unchanged.
    generated = set((machine.folder / "generated").rglob("*.py"))
    assert run_compiled(machine, python, "whole", is_measured=False).out == done.out
    assert set((machine.folder / "generated").rglob("*.py")) == generated

    cached = run_compiled(machine, python, "whole")
    assert cached.times_said("set TORCHINDUCTOR_FX_GRAPH_CACHE=0") == 1
    assert totals(machine, "module") == {"(OptimizedModule)": 30, "_orig_mod": 30}
    assert all(it.startswith("model.py:") for it in totals(machine, "caller"))


@pytest.mark.fake_only
@with_torch
def test_compiled_code_that_serves_many_modules_never_names_the_wrong_one(machine, python):
    machine.env |= {"TORCHINDUCTOR_FX_GRAPH_CACHE": "0", "GLOO_SOCKET_IFNAME": "lo"}
    done = run_compiled(machine, python, "forms", is_measured=False)
    assert done.said() == []
    found = ast.literal_eval(done.out.splitlines()[-1])
    ups = {
        case: {name: warps for name, warps in modules.items() if name.endswith(("up", "(Linear)"))}
        for case, modules in found.items()
    }
    assert ups["by layer"] == {f"layers.{n}.up": 8 for n in range(3)}
    assert ups["argument"] == {"(Block).up": 16}
    assert ups["direct"] == {"(Linear)": 8}
    assert ups["sequence"] == {"(Sequential).0.up": 8}
    assert ups["given"] == ups["no self"] == {"_orig_mod.(Linear)": 8}
    if torch_minor(python) >= 10:
        assert ups["decorated"] == {f"_orig_mod.layers.{n}.up": 8 for n in range(3)}
    assert ups["buckets"] == {f"_orig_mod.module.layers.{n}.up": 1 << 17 for n in range(3)}
    if "partitions" in ups:
        assert ups["partitions"] == {f"_orig_mod.layers.{n}.up": 8 for n in range(3)}


@pytest.mark.fake_only
@with_torch
def test_a_block_names_modules_that_were_made_before_it(machine, python):
    assert ast.literal_eval(run_model(machine, python, "measure", is_measured=False).out) == FORWARD


@pytest.mark.fake_only
@with_torch
def test_a_python_that_skips_the_startup_module_is_told_what_it_loses(machine, python):
    done = run_model(machine, python, "train", options=["-E"])
    assert done.times_said("Start Python without -I, -E or -S") == 1
    assert totals(machine, "module")["(Block).(Linear)"] == 30
