"""The HTML report, by clicking and typing in Chromium."""

import itertools
import re

import pytest
from harness import RECORDED, ROOT, WARPS, scene
from pages import column, drawn, go, point_at, press, text
from patching import accesses
from test_attributes import kernels
from test_graph_reports import GEMM, GRAPH, Process, usual
from written_runs import WrittenProcess

pytestmark = pytest.mark.fake_only


def with_gaps(engine="timeline"):
    """Kernels run for 600 us of 1 ms. Two of them overlap."""
    process = WrittenProcess(engine).launch("a", 300_000, "step", start=0)
    process.launch("b", 200_000, "step", start=200_000, stream=8)
    process.launch("c", 200_000, "step", "in/out", start=800_000)
    for at in range(10 if engine == "timeline" else 0):
        process.sample(at * 100_000, 100_000, (at + 1) * 100_000)
    return process


class TestTheSummary:
    def test_it_ranks_kernels_by_the_most_that_they_could_win(self, opened, machine):
        whole = machine.report(run=RECORDED / "mixed")["rows"]
        total = sum(row["values"][0]["value"] for row in whole)
        gains = [(it["verdict"]["headroom"] * it["values"][0]["value"] / total, it) for it in whole]
        gains = sorted((it for it in gains if it[0] >= 0.005), key=lambda it: -it[0])
        items = opened(RECORDED / "mixed").locator("#candidates li").all_inner_texts()
        assert items
        for item, (gain, row) in zip(items, gains, strict=True):
            said = [row["verdict"][it] for it in ["bound", "because", "advice"]]
            assert all(it in item for it in [f"{gain:.1%}", row["kernel"].split("(")[0], *said])

    def test_a_kernel_is_added_up_over_its_regions(self, opened, machine):
        process = WrittenProcess().launch("a", 300, "x").launch("a", 300, "y").launch("b", 400, "y")
        process.save(machine)
        shown = text(opened("run"), "#time")
        assert "a 60.0% b 40.0%" in shown
        assert "y 70.0% x 30.0%" in shown

    def test_only_a_timeline_has_idle_time(self, opened, machine):
        with_gaps().save(machine)
        assert "kernels, 600 us 60.0% idle or copying, 400 us 40.0%" in text(opened("run"), "#time")
        with_gaps().filtered("d").save(machine)
        assert "Idle time is not known" in text(opened("run"), "#time")
        with_gaps("sampler").save(machine)
        page = opened("run")
        assert "idle or copying" not in text(page, "#time")
        assert "Timeline" not in text(page, "nav")

    def test_it_says_how_far_to_trust_the_run(self, opened, machine):
        for rank in [0, 2]:
            process = WrittenProcess(rank=rank, job={"size": 3}, filters={"kernel": "a"})
            process.launch("a", 100).save(machine, name=rank)
        page = opened("run")
        facts = ["Run incomplete", "rank 1 ABSENT", "--kernel a", "100.0% estimated"]
        assert all(it in text(page, "#trust") for it in facts)
        assert "rank 1 of 3 is absent" in text(go(page, "Kernels"), "header")

    @pytest.mark.parametrize(
        ("flags", "kernels", "share"),
        [("-k b", 1, 40), ("--region x", 1, 10), ("--top 1", 1, 60), ("--region y", 2, 90)],
    )
    def test_a_part_of_a_run_says_that_it_is_one(self, opened, machine, flags, kernels, share):
        process = WrittenProcess().launch("a", 100, "x").launch("a", 500, "y").launch("b", 400, "y")
        process.save(machine)
        assert "part of the run" not in text(opened("run"), "header")
        expected = f"part of the run: {kernels} of its 2 kernels, with {share}.0% of its GPU time"
        assert expected in text(opened("run", *flags.split()), "header")

    def test_a_run_with_nothing_in_it(self, opened, machine):
        machine.measure("ready")
        assert "no kernel ran" in text(opened("run"), "#trust")


class TestTables:
    def test_they_sort_and_filter_by_any_text(self, opened):
        page = opened(RECORDED / "train", tab="Kernels")
        assert column(page, "time")[0] == "4.13 ms"
        most = column(press(page, "dram_read"), "dram_read")[0]
        assert column(press(page, "dram_read"), "dram_read")[-1] == most
        page.get_by_label("Filter").press_sequentially("gammabeta")
        [name], [bound] = column(page, "kernel"), column(page, "bound")
        for shown in [name, bound, "1.30 ms"]:
            page.get_by_label("Filter").fill(shown)
            assert name in column(page, "kernel")
            assert "that match, of 30" in text(page, "[role=status]")

    def test_every_one_of_many_rows_can_be_reached(self, opened, machine):
        process = WrittenProcess()
        for at in range(3000):
            process.launch(f"k{at}", at + 1)
        process.save(machine)
        page = opened("run", tab="Kernels")
        assert text(page, "[role=status]") == "The first 50 of 3,000 rows"
        assert len(column(press(page, "Show more"), "kernel")) == 100
        assert column(press(press(page, "time"), "time"), "kernel")[0] == "k0"
        page.get_by_label("Filter").fill("k1234")
        assert column(page, "kernel") == ["k1234"]

    def test_the_region_tree_opens_and_filters(self, opened, machine):
        machine.measure("k=1 push=a k=2 push=b name=deep k=4 pop pop")
        page = opened("run", tab="Regions")
        assert sorted(column(page, WARPS)) == ["1", "6"]
        page.locator("[aria-expanded]", has_text=re.compile("^a$")).click()
        assert sorted(column(page, WARPS)) == ["1", "2", "4", "6"]
        page.reload()
        assert len(column(page, WARPS)) == 4
        page.get_by_label("Filter").fill("deep")
        assert column(page, "region") == ["a/b", "deep"]

    def test_what_does_not_fit_is_stated_and_still_counted(self, opened, machine):
        process = WrittenProcess()
        for region, kernel in itertools.product(range(400), range(100)):
            process.launch(f"k{kernel}", 1000, f"r{region}")
        process.save(machine)
        page = opened("run", tab="Regions")
        assert "the shortest 2,500 rows of a kernel in a region are left out" in text(page, "main")
        assert set(column(go(page, "Kernels"), "launches")) == {"400"}

    def test_a_run_per_region_lists_regions(self, opened, machine):
        machine.measure("push=a k=2 push=b k=4 pop pop", "--per region")
        page = opened("run", tab="Own values")
        assert dict(zip(column(page, "region"), column(page, WARPS), strict=True)) == {
            "a": "2",
            "a/b": "4",
        }

    def test_a_graphs_kernels(self, opened, machine):
        usual().save(machine)
        page = opened("run", tab="Kernels")
        assert column(page, "kernel") == ["gemm in graph 1", "norm in graph 1", "gemm"]
        page.get_by_label("Filter").fill("graph 1")
        assert column(page, "work") == ["~800", "~40"]
        whole = opened("run", "--graphs", "whole", tab="Kernels")
        assert column(whole, "kernel") == ["graph 1", "gemm"]


class TestSelection:
    def test_it_holds_in_every_view(self, opened):
        page = press(opened(RECORDED / "timeline"), "copy16")
        details = text(page, "#details")
        assert "copy16(float4 const*, float4*)" in details
        assert "65536 256 10" in details
        assert text(go(page, "Kernels"), "main [aria-current]") == "copy16"
        assert "copy16" in go(page, "Roofline").locator(".dot[aria-current]").get_attribute("title")
        assert text(go(page, "Timeline"), "#details") == details

    def test_the_address_keeps_the_view(self, opened, browser):
        page = press(opened(RECORDED / "train", tab="Kernels"), "launches")
        page.get_by_label("Filter").fill("nvjet")
        page.locator("tbody button").nth(2).click()
        other = browser.new_page()
        other.goto(page.url)
        assert text(other, "body") == text(page, "body")
        other.close()
        page.go_back()
        page.locator("#candidates").wait_for()

    def test_by_keyboard_alone(self, opened):
        page = opened(RECORDED / "mixed")

        def tab_to(name):
            for _ in range(30):
                page.keyboard.press("Tab")
                if page.evaluate("document.activeElement.textContent") == name:
                    return page.keyboard.press("Enter")
            raise AssertionError(f"no Tab leads to {name}")

        tab_to("Kernels")
        page.locator("main#kernels").wait_for()
        tab_to("kernel")
        assert column(page, "kernel") == ["copy16", "fma_chain"]
        tab_to("fma_chain")
        assert text(page, "#details:focus h2") == "fma_chain"
        page.keyboard.press("Escape")
        assert (page.locator("#details").is_hidden(), text(page, ":focus")) == (True, "fma_chain")

    @pytest.mark.parametrize("other", ["", "40,0,0,256"])
    def test_it_shows_what_limits_occupancy_if_the_launches_agree(self, opened, machine, other):
        machine.nvcd_run("", kernels(f"212,4000,0,256 {other}"))
        said = "Blocks of 256: 212 registers, 4 kB shared; occupancy up to 12.5%, by registers."
        assert (said in text(press(opened("run"), "idle"), "#details")) == (not other)

    def test_it_shows_stalls(self, opened, machine):
        process = Process([["stalled_long_scoreboard"]])
        process.launch(GEMM, 50, 70).save(machine)
        page = press(opened("run"), "gemm")
        assert "Why warps wait long scoreboard 70" in text(page, "#details")


class TestTheRoofline:
    def test_both_kernels_sit_near_their_roofs(self, opened):
        page = opened(RECORDED / "roofline", tab="Roofline")
        assert all(it in text(page, ".key") for it in ["DRAM 3.35 TB/s", "FP32 66."])
        assert column(page, "work") == ["FP32", "only moves data"]
        assert column(page, "rate")[0].startswith("32.")
        assert 85 < float(column(page, "of its roof")[1][:-1]) < 100

    @pytest.mark.parametrize("width", [1280, 700])
    def test_every_dot_has_a_number_that_can_be_read(self, opened, width):
        page = opened(RECORDED / "train", tab="Roofline")
        page.set_viewport_size({"width": width, "height": 800})
        labels = drawn(drawn(page)).locator(".dot-label")
        assert sorted(labels.all_inner_texts(), key=int) == column(page, "dot")
        boxes = labels.evaluate_all("(all) => all.map((it) => it.getBoundingClientRect().toJSON())")
        for a, b in itertools.combinations(boxes, 2):
            across = min(a["right"], b["right"]) - max(a["left"], b["left"])
            assert across <= 0 or min(a["bottom"], b["bottom"]) <= max(a["top"], b["top"])
        page.locator(".dot").last.click()
        assert text(page, "#details h2") == column(page, "kernel")[-1]


def is_inked_near_the_top(page):
    return page.locator("canvas").first.evaluate("""(canvas) => {
        const { data } = canvas.getContext("2d").getImageData(100, 14, canvas.width - 100, 1);
        return data.some((red, at) => at % 4 === 0 && data[at + 2] > red + 60);
    }""")


class TestTheTimeline:
    def test_pointing_gives_values_and_kernels(self, opened, machine):
        with_gaps().save(machine)
        page = opened("run", tab="Timeline")
        assert text(page, ".track:not(.lanes) p") == "bytes peak 10 GB/s"
        assert text(point_at(page, "bytes", 0.25), ".track:not(.lanes) p") == "bytes 3 GB/s"
        assert text(page, ".lanes p").endswith("step, 1 ms · a, 300 us · b, 200 us")
        point_at(page, "Regions and kernels", 0.9, 2.5 / 4)
        assert text(page, ".lanes p").endswith("in/out, 200 us · c, 200 us")
        page.mouse.down()
        page.mouse.up()
        assert text(page, "#details h2") == "c"

    def test_it_zooms_by_dragging_and_by_buttons(self, opened, machine):
        with_gaps().save(machine)
        page, reading = opened("run", tab="Timeline"), ".track:not(.lanes) .reading"
        point_at(page, "bytes", 0.15).mouse.down()
        point_at(page, "bytes", 0.35).mouse.up()
        page.mouse.move(0, 0)
        assert text(drawn(page), reading) == "peak 4 GB/s"
        page.reload()
        assert text(drawn(page), reading) == "peak 4 GB/s"
        assert text(press(page, "Later"), reading) == "peak 5 GB/s"
        assert text(press(page, "Whole run"), reading) == "peak 10 GB/s"
        assert text(press(page, "Zoom in"), reading) == "peak 8 GB/s"

    def test_one_samples_peak_survives_among_many(self, opened, machine):
        process = WrittenProcess("timeline")
        for at in range(50_000):
            process.sample(at * 1000, 1000, 900_000 if at == 31_234 else 1000)
            process.launch("tick", 500, start=at * 1000)
        process.save(machine)
        page = opened("run", tab="Timeline")
        assert text(page, ".track:not(.lanes) .reading") == "peak 900 GB/s"
        assert "are merged" in text(page, "main")
        assert re.search(r"tick and \d+ more", text(point_at(page, "bytes", 0.5), ".lanes p"))
        assert is_inked_near_the_top(page)

    def test_so_does_a_brief_one_between_two_gaps(self, opened, machine):
        process = WrittenProcess("timeline").launch("tick", 500)
        for start, size in [(0, 1000), (10**9, 900_000), (2 * 10**9, 1000)]:
            process.sample(start, 1000, size)
        process.save(machine)
        assert is_inked_near_the_top(opened("run", tab="Timeline"))


class TestTheFlameGraph:
    def test_it_is_as_wide_as_a_metric_and_leads_to_a_kernels_callers(self, opened, machine):
        process = WrittenProcess().launch("gemm", 300, size=1).made_at("Net.up", 7)
        process.launch("gemm", 100, size=9).made_at("Net.down", 8).save(machine)
        page = opened("run", tab="Flame graph")

        def share(name):
            widths = (
                page.get_by_role("button", name=it, exact=True).bounding_box()
                for it in [name, "all"]
            )
            return round(next(widths)["width"] / next(widths)["width"], 2)

        assert [share("up"), share("down")] == [0.75, 0.25]
        page.get_by_label("Width").select_option("bytes")
        assert [share("up"), share("down")] == [0.1, 0.9]
        press(page, "up").reload()
        assert (share("up"), "down" in text(page, ".flame")) == (1, False)
        assert "net.py:7 1 75.0% net.py:8 1 25.0%" in text(press(page, "gemm"), "#details")
        page.get_by_label("Of", exact=True).select_option("callers")
        assert share("forward (net.py:8)") == 0.9


class TestRanks:
    def test_the_slowest_of_a_thousand_is_named_with_its_kernels(self, opened, machine):
        for rank in range(1000):
            process = WrittenProcess(rank=rank, pid=rank + 1).launch("even", 5000, "x")
            process.launch("skewed", 5_005_000 if rank == 617 else 5000).save(machine, name=rank)
        page = opened("run")
        expected = "Rank 617 took 5.01 ms on its GPU, 33300.0% above the mean of 15 us"
        assert expected in text(page, "#ranks-in-brief")
        assert column(go(page, "Ranks"), "kernel", "#slowest") == ["skewed"]
        assert column(page, "highest", "#spreads") == ["rank 617", ""]
        assert text(page, "#rank-chart p") == "Time in all kernels rank 617: 5.01 ms"
        assert text(press(page, "even"), "#rank-chart p") == "Time in even rank 0: 5 us"

    def test_any_metric_is_spread(self, opened, machine):
        command = ["nvcd-run", "-e", WARPS, "-o", "run", "mpirun", "--oversubscribe", "-n", "3"]
        machine.run([*command, *scene("dev=rank k=rank")], FAKE_GPUS="GH100,GH100,GH100")
        page = opened("run", tab="Ranks")
        page.get_by_label("Metric").select_option(WARPS)
        cells = page.locator("#spreads td").all_inner_texts()
        assert cells == ["bump", "1", "2", "3", "50.0%", "rank 2"]

    def test_a_rank_that_lost_launches_is_not_taken_for_a_fast_one(self, opened, machine):
        for rank, time in enumerate([1000, 3000, 10]):
            process = WrittenProcess(rank=rank).launch("a", time)
            process.n += rank == 2
            process.save(machine, name=rank)
        shown = text(opened("run", tab="Ranks"), "main")
        assert "~50.0% above the mean of ~2 us" in shown
        assert "The time of 1 rank is not known" in shown


class TestComparisons:
    @pytest.mark.parametrize("old", ["old", "saved.jsonl"])
    def test_the_largest_changes_come_first(self, opened, machine, old):
        before = WrittenProcess().launch("still", 900).launch("slower", 100, size=8)
        before.launch("faster", 800).launch("gone", 200).save(machine, "old")
        after = WrittenProcess().launch("still", 900).launch("slower", 150, size=4)
        after.launch("faster", 400).launch("fresh", 100).save(machine)
        machine.run("nvcd-report old --format baseline -o saved.jsonl")
        page = opened(old, "run")
        assert "from 2 us to 1.55 us: -22.5% ▼ better" in text(page, "#comparison-in-brief")
        go(page, "Comparison")
        assert column(page, "kernel") == ["faster", "gone", "fresh", "slower", "still"]
        assert column(page, "outcome") == ["▼ better", "− vanished", "+ new", "▲ worse", "same"]
        page.get_by_label("Metric").select_option("bytes")
        assert (column(page, "kernel")[0], column(page, "relative")[0]) == ("slower", "-50.0%")

    def test_unlike_runs_get_a_warning(self, opened):
        page = opened(RECORDED / "baseline.jsonl", RECORDED / "timeline")
        assert "the base used the sampler engine" in text(page, "#comparison-in-brief")

    def test_graphs_are_whole_if_one_side_lacks_their_kernels(self, opened, machine):
        usual().save(machine)
        Process().launch(GEMM, 50, 7).launch(GRAPH, 4000, 420).save(machine, "old")
        machine.run("nvcd-report run --format baseline -o saved.jsonl")
        assert column(opened("old", "run", tab="Comparison"), "relative") == ["~+100.0%", "0.0%"]
        for pair in [("run", "old"), ("saved.jsonl", "run")]:
            assert sorted(column(opened(*pair, tab="Comparison"), "kernel")) == ["gemm", "graph 1"]
        assert len(column(opened("run", "run", tab="Comparison"), "kernel")) == 3


class TestHistory:
    def test_each_kernels_share_and_nvcds_cost_follow_the_cursor(self, opened, machine):
        process = WrittenProcess(budget=0.01)
        for times in [{"early": 5e8}] * 50 + [{"late": 7e8, "early": 1e8}] * 50:
            process.window(**times)
        process.save(machine)
        page = opened("run", tab="History")
        assert text(page, ".bands") == "late ~35.0% early ~30.0% the rest ~0.00%"
        assert text(page, "#cost") == "0.80%, with a budget of 1%"
        point_at(page, "Time in kernels", 0.1)
        assert text(page, ".bands") == "late ~0.00% early ~50.0% the rest ~0.00%"
        assert "late" in text(press(page, "late"), "#details")

    def test_a_graphs_kernels_are_drawn_and_only_a_budget_has_a_history(self, opened, machine):
        steps = "capture name=a k=2 name=b k=8 captured times=50 ( graph )"
        machine.measure(steps, "--budget 1%")
        assert "b in graph 1" in text(opened("run", tab="History"), ".bands")
        machine.measure(steps)
        assert "History" not in text(opened("run"), "nav")


class TestSource:
    def test_findings_stand_by_their_lines(self, opened):
        page = opened(RECORDED / "planted", "--source-dir", ROOT, tab="Source")
        guilty = page.locator("main tr", has=page.locator(".finding")).all_inner_texts()
        assert ["// guilty" in line for line in guilty] == [True] * 3
        assert "reads 8 times the sectors it needs" in text(press(page, "strided_read"), "#details")
        assert page.locator("tr[aria-current]").count() == 5
        assert "--source-dir" in text(opened(RECORDED / "planted", tab="Source"), "main")

    def test_a_long_line_hides_nothing(self, opened, machine):
        source = (ROOT / "tests/workloads/planted.cu").read_text()
        (machine.folder / "planted.cu").write_text(source.replace("guilty", "x" * 2000))
        page = opened(RECORDED / "planted", "--source-dir", ".", tab="Source")
        assert page.locator("main .scroll").evaluate("(it) => it.scrollWidth <= it.clientWidth")

    @pytest.mark.parametrize(("options", "share"), [("", "33.3%"), ("--sample 5", "~33.3%")])
    def test_the_instruction_mix_marks_estimates(self, opened, machine, options, share):
        machine.nvcd_run(f"--per line {options}", scene("times=10 ( k=2 )"))
        assert f"global {share}" in text(press(opened("run", tab="Kernels"), "bump"), "#details")

    def test_stalls_stand_by_their_lines(self, opened, machine):
        machine.nvcd_run("--per line --set stalls", scene("name=slow k=10"))
        (machine.folder / "kernel.cu").write_text("".join(f"code {n}\n" for n in range(1, 13)))
        page = opened("run", tab="Source")
        [guilty] = page.locator("main tr", has=page.locator(".finding")).all_inner_texts()
        assert " ".join(guilty.split()).startswith("~80 ~100.0% 11 code 11 waits for global")
        assert "long_scoreboard" in text(press(page, "slow"), "#details")

    def test_a_trace_has_its_lines_its_curve_and_its_histogram(self, opened, sanitized):
        sanitized.nvcd_run("--trace memory", accesses("sweep:200:3:1 banks:4"))
        page = opened("run", tab="Source")
        assert all(it in text(page, "main") for it in ["reuse distance: 199", "bank conflicts: 3"])
        details = text(press(page, "sweep"), "#details")
        assert all(it in details for it in ["4 KB 0.0% 16 KB 66.7%", "64 to 255 400"])
