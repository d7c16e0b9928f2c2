"""--trace memory. On the fake, the patches' own source runs on the host."""

import json
import subprocess
import sys

import pytest
from harness import (
    BIN,
    HOOK,
    RECORDED,
    ROOT,
    WARPS,
    compiled,
    fetched,
    graphs,
    known,
    scene,
    script,
    value,
)
from patching import PATCHES, accesses, cubin

TRACE = "--trace memory"
READ = """
import json, nvcd, sys
fields = lambda it: [it.launch.number, it.launch.kernel, it.block, it.kind, it.size, it.addresses]
print(json.dumps([fields(it) for it in nvcd.accesses(sys.argv[1])]))
"""


def traced(machine, cases, flags="", **env):
    """The first launch's values."""
    machine.nvcd_run(f"{TRACE} {flags}", accesses(cases), **env)
    return {row["metric"]: value(row) for row in reversed(machine.rows("launch"))}


def read_back(machine, name, status=0):
    return machine.run([sys.executable, "-c", READ, name], status, PYTHONPATH=ROOT / "python")


def launches(machine):
    return machine.report()["launches"]


def test_vecadd_has_the_known_sectors_and_its_result(sanitized):
    result = sanitized.nvcd_run(TRACE, accesses("vecadd:100000"))
    assert result.out == sanitized.run(accesses("vecadd:100000")).out
    found = {row["metric"]: value(row) for row in sanitized.rows()}
    names = [
        "sectors",
        "requests",
        "sectors_per_request",
        "footprint",
        "first_uses",
        "hit_rate_64m",
    ]
    assert [found[it] for it in names] == [75_000, 9375, 8, 2_400_000, 75_000, 0]
    assert found["reuse_distance"] == "missing"
    assert "sectors_per_request" in result.err


def test_a_known_reuse_distance_with_its_histogram_and_curve(sanitized):
    found = traced(sanitized, "sweep:200:3:2")
    names = [
        "reuse_distance",
        "first_uses",
        "reuses",
        "distance_16_63",
        "distance_64_255",
        "footprint",
    ]
    assert [found[it] for it in names] == [199, 400, 800, 0, 800, 800]
    assert found["hit_rate_16k"] == pytest.approx(100 * 5 / 6)
    found = traced(sanitized, "sweep:200:3:1")
    assert [round(found[f"hit_rate_{it}"]) for it in ["4k", "16k", "64m"]] == [0, 67, 67]


def test_more_records_than_the_ring_holds_are_all_read(sanitized):
    sanitized.nvcd_run(TRACE, accesses("sweep:10:14000:1 sweep:7:2:1"))
    assert sanitized.sequence("sectors") == [140_000, 14]
    assert sanitized.sequence("reuse_distance") == [9, 6]


def test_bank_conflicts_and_asynchronous_copies(sanitized):
    sanitized.nvcd_run(TRACE, accesses("banks:1 banks:2 banks:32 banks:33 banks:0 stage"))
    assert sanitized.sequence("bank_conflicts") == [0, 1, 31, 0, 0, 0]
    assert sanitized.sequence("sectors") == [0, 0, 0, 0, 0, 16]


def test_a_kernels_footprint_is_its_largest_launchs_and_its_lines_add_up(sanitized):
    sanitized.nvcd_run(TRACE, accesses("vecadd:64 vecadd:128"))
    assert sanitized.values("footprint") == {"vecadd": 3 * 8 * 128}
    lines = sanitized.rows("line")
    totals = [
        sum(value(it) for it in lines if it["metric"] == name) for name in ["sectors", "footprint"]
    ]
    assert totals == [3 * 48, 3 * 8 * 128]
    assert all(it["line"] and not it["metric"].startswith(("hit_", "distance_")) for it in lines)


def test_filters_and_samples(sanitized):
    flags = f"{TRACE} -k sweep -s 1 -c 4 --sample 2"
    sanitized.nvcd_run(flags, accesses("vecadd:8 sweep:1:1:1 " + "sweep:5:1:1 " * 5))
    assert sanitized.sequence("sectors") == [5, 5]
    assert sanitized.values("sectors") == {"sweep": (20, "estimated")}


def test_the_file_has_every_access(sanitized):
    sanitized.nvcd_run(f"{TRACE} --trace-file raw/all -s 1", accesses("stage low_byte:2 sum:3"))
    found = json.loads(read_back(sanitized, "raw/all").out)
    loads = [it for it in found if it[:2] == [1, "low_byte"] and it[3:5] == ["load", 4]]
    addresses = sorted(address for it in loads for address in it[5])
    assert addresses == list(range(addresses[0], addresses[0] + 320, 4))
    assert sorted((it[2], len(it[5])) for it in loads) == [(0, 8), (0, 32), (1, 8), (1, 32)]
    assert [it[3] for it in found if it[1] == "sum"] == ["load"] * 3 + ["store"]


def test_a_file_at_its_cap_says_so_and_the_metrics_are_whole(sanitized):
    flags = f"{TRACE} --trace-file raw --trace-file-size 1"
    result = sanitized.nvcd_run(flags, accesses("sweep:10:4000:1"))
    assert (result.times_said("lacks the later") > 0, sanitized.sequence("sectors")) == (
        True,
        [40_000],
    )
    assert 0.99 < (sanitized.folder / "raw").stat().st_size / 2**20 <= 1
    assert "reached --trace-file-size" in read_back(sanitized, "raw").err


@pytest.mark.parametrize(
    "flags", [f"-e {WARPS}", "--set memory", "--per line", "--timeline", "--budget 1%"]
)
def test_counters_in_the_same_run_are_refused(machine, flags):
    assert "cannot go with" in machine.nvcd_run(f"{TRACE} {flags}", ["true"], 125).err


@pytest.mark.fake_only
class TestOnTheFake:
    def test_the_shipped_patches_were_built_from_this_source(self):
        subprocess.run(["sha256sum", "--check", "patches.sha256"], cwd=PATCHES.parent, check=True)

    def test_the_real_library_is_found_and_reported_and_none_is_no_failure(self, machine):
        folder = fetched("sanitizer")
        found = machine.run("nvcd-info --check --json", XDG_CACHE_HOME=folder.parent.parent)
        assert json.loads(found.out)["sanitizer"].endswith("/libsanitizer-public.so")
        nowhere = {"NVCD_SANITIZER_PATH": "nowhere.so"}
        assert "absent Sanitizer API" in machine.run("nvcd-info --check", **nowhere).out
        assert (
            "pip install nvidia-cuda-sanitizer-api"
            in machine.nvcd_run(TRACE, ["true"], 125, **nowhere).err
        )

    @pytest.mark.parametrize(
        ("code", "missing", "reason"),
        [
            ({"opcodes": {"vecadd": 0x5B4}}, ["sectors", "hit_rate_4k"], "tensor-map"),
            ({"functions": {"called": 0xF60}}, ["sectors", "hit_rate_4k"], "textures"),
            ({"opcodes": {"vecadd": 0x83B}}, ["bank_conflicts"], "ldmatrix"),
            ({"opcodes": {"another": 0x5B4}}, [], ""),
        ],
    )
    def test_what_cannot_be_seen_is_missing(self, sanitized, code, missing, reason):
        given = cubin(sanitized.folder, **code)
        found = traced(sanitized, "vecadd:64", "--trace-file raw", FAKE_CUBIN=given)
        assert [
            it for it in ["sectors", "hit_rate_4k", "bank_conflicts"] if found[it] == "missing"
        ] == missing
        for by in ["kernel", "line"]:
            rows = [it for it in sanitized.rows(by) if it["metric"] in missing]
            assert all(value(it) == "missing" and reason in it["reason"] for it in rows)
        assert ("not all of" in read_back(sanitized, "raw").err) == bool(missing)

    def test_a_stored_file_opens_whole(self, machine):
        result = read_back(machine, RECORDED.with_name("accesses-v1"))
        assert ([len(it[5]) for it in json.loads(result.out)], result.err) == (
            [32, 32, 8, 8] * 2,
            "",
        )

    def test_code_that_cannot_be_read_is_never_exact(self, sanitized):
        assert traced(sanitized, "vecadd:64", FAKE_CUBIN=None)["sectors"] == (48, "estimated")

    def test_a_kernel_that_ran_unpatched_has_no_zeros(self, sanitized):
        sanitized.nvcd_run(TRACE, scene("k=1"), FAKE_KERNELS=None)
        assert launches(sanitized)["lost"] == {"the Sanitizer API ran them unpatched": 1}

    def test_regions_streams_threads_and_gpus(self, sanitized):
        work = "thread ( push=t{0} times=20 ( stream={0} k=1 name=other k=2 name=bump ) pop )"
        steps = f"ready {work.format(1)} {work.format(2)} join dev=1 push=b k=1 pop k=1"
        flags = f"{TRACE} -k bump --region-include regex:t1|b"
        result = sanitized.nvcd_run(flags, scene(steps), FAKE_GPUS="GH100,GA100")
        assert result.out == "scene: ok\n"
        assert {it["region"]: it["launches"] for it in sanitized.rows("region")} == {
            "t1": "20",
            "b": "1",
        }

    @pytest.mark.parametrize("ending", ["reset k=1", "k=1 _exit=0"])
    def test_a_reset_and_a_sudden_exit(self, sanitized, ending):
        sanitized.nvcd_run(f"{TRACE} --strict", scene(f"k=1 {ending}"))
        assert sanitized.sequence("sectors") == [0, 0]

    def test_nothing_is_patched_beside_a_graph(self, sanitized):
        result = sanitized.nvcd_run(TRACE, graphs("k=1 capture k=2 made replay k=3"))
        assert (result.out, len(sanitized.sequence("sectors"))) == (
            sanitized.run(graphs("k=1 capture k=2 made replay k=3")).out,
            1,
        )
        lost = launches(sanitized)["lost"]
        assert list(lost.values()) == [1, 1]
        assert all("graphs off" in reason for reason in lost)

    def test_nor_during_a_capture(self, sanitized):
        code = "import driver; driver.captured_with([lambda stream: driver.launch(1)])"
        sanitized.nvcd_run(TRACE, [sys.executable, "-c", code], PYTHONPATH=ROOT / "tests/programs")
        assert list(launches(sanitized)["lost"].values()) == [1]

    def test_a_wait_for_earlier_work_is_named(self, sanitized):
        steps = "ready thread ( sleep=2500 release ) stream=1 waiter stream=2 k=1 join"
        result = sanitized.nvcd_run(f"{TRACE} -k bump --wait 0.1", scene(steps))
        assert (result.times_said("earlier work"), sanitized.sequence("sectors")) == (1, [0])

    def test_a_folder_with_a_percent_sign_is_no_macro(self, sanitized):
        sanitized.folder /= "100%z"
        sanitized.folder.mkdir()
        traced(sanitized, "sum:3", "--trace-file raw%%")
        assert len(json.loads(read_back(sanitized, "raw%").out)) == 4

    def test_a_kernel_that_waits_for_the_host_is_named(self, sanitized):
        steps = "ready thread ( sleep=2500 release ) waiter join"
        assert (
            sanitized.nvcd_run(f"{TRACE} --wait 0.1", scene(steps)).times_said("waiting for waiter")
            == 1
        )

    @pytest.mark.parametrize(
        "call", ["AddPatches", "AllocHost", "PatchModule", "SetLaunchCallbackData", "Subscribe"]
    )
    def test_the_program_outlives_a_failed_call(self, sanitized, call):
        failure = f"sanitizer{call}:999"
        result = sanitized.nvcd_run(f"{TRACE} --strict", scene("k=1 k=2"), 125, FAKE_FAIL=failure)
        assert (result.out, f"sanitizer{call} failed" in result.err) == ("scene: ok\n", True)

    def test_another_tool_that_came_first_is_an_error(self, sanitized):
        code = """
import ctypes, driver
heard = ctypes.CFUNCTYPE(None)(lambda: None)
ctypes.CDLL("libcuda.so.1").cuptiSubscribe(ctypes.byref(ctypes.c_void_p()), heard, None)
driver.launch(1)
"""
        command, path = [sys.executable, "-c", code], ROOT / "tests/programs"
        result = sanitized.nvcd_run(f"{TRACE} --strict", command, 125, PYTHONPATH=path)
        assert "another tool holds the process" in result.err

    def test_a_bare_preload_prints_its_table_and_keeps_an_earlier_file(self, sanitized):
        (sanitized.folder / "raw").write_text("mine")
        env = {"LD_PRELOAD": HOOK, "NVCD_TRACE": "memory", "NVCD_TRACE_FILE": "raw"}
        result = sanitized.run(accesses("sweep:20:2:1"), **env)
        assert "reuse_distance" in result.err
        assert (sanitized.folder / "raw").read_text() == "mine"
        assert "not a file that" in read_back(sanitized, "raw", 1).err
        [own] = sanitized.folder.glob("raw.*")
        own.write_bytes(own.read_bytes()[:-9])
        cut = read_back(sanitized, own)
        assert (len(json.loads(cut.out)), "cut short" in cut.err) == (39, True)

    @pytest.mark.parametrize("form", ["table", "markdown", "json", "html", "ncu-csv", "baseline"])
    def test_each_format_has_the_curve(self, sanitized, form):
        traced(sanitized, "sweep:20:2:1")
        assert "hit_rate_16k" in sanitized.run([BIN / "nvcd-report", "run", "--format", form]).out


@pytest.mark.gpu_only
class TestOnAGpu:
    def test_known_vecadd(self, sanitized):
        sanitized.nvcd_run(f"{TRACE} -k vecAdd", known("vecadd 100000"))
        assert sanitized.sequence("sectors") == [75_000]

    def test_sectors_equal_the_hardwares_and_the_curve_shows_tiling(self, sanitized):
        counters = [f"l1tex__t_sectors_pipe_lsu_mem_global_op_{it}.sum" for it in ["ld", "st"]]
        flags, program = "-k regex:^(mm_|tr_|strided)", compiled("bottlenecks", "1", "512")
        sanitized.nvcd_run(f"{flags} --engine range -m both={'+'.join(counters)}", program)
        counted = sanitized.sequence("both")
        sanitized.nvcd_run(f"{flags} {TRACE}", program, timeout=300)
        assert sanitized.sequence("sectors") == counted
        rates = sanitized.values("hit_rate_64m")
        # The naive product asks again for what the tiled one keeps in shared memory.
        assert rates["mm_naive"] > rates["mm_tiled"] + 5

    def test_one_kernel_of_a_training_run_leaves_its_loss(self, sanitized):
        def loss(result):
            return [
                it.split("loss")[1].split()[0] for it in result.out.splitlines() if "loss" in it
            ]

        result = sanitized.nvcd_run(f"{TRACE} -k regex:elementwise -c 1", script("train.py", "5"))
        assert loss(result) == loss(sanitized.run(script("train.py", "5"))) != []
        assert sanitized.sequence("sectors")[0] > 0
