"""The HTML report, in Chromium."""

import re
import shutil

import pytest
from harness import RECORDED, ROOT, WARPS, scene
from test_graph_reports import GEMM, GRAPH, Process, usual

pytestmark = pytest.mark.fake_only


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def opened(browser, machine):
    """Opens a report, which must raise no error and fetch nothing."""
    page, faults, fetched = browser.new_page(offline=True), [], []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: faults.append(message.text))
    page.on("request", lambda request: fetched.append(request.url))

    def open_report(*arguments):
        machine.run(["nvcd-report", *arguments, "--format", "html", "-o", "report.html"])
        page.goto((machine.folder / "report.html").as_uri())
        return page

    yield open_report
    page.close()
    assert (faults, len(set(fetched))) == ([], 1)


def column(page, section, number):
    return page.locator(f"#{section} tbody td:nth-child({number})").all_inner_texts()


def test_the_table_sorts_and_filters(opened):
    page = opened(RECORDED / "train")
    assert column(page, "kernels", 5)[0] == "4.13 ms"
    page.locator("#kernels").get_by_role("button", name="dram_read").click()
    assert column(page, "kernels", 6)[0] == "3.75 GB"
    page.locator("#kernels").get_by_role("button", name="dram_read").click()
    assert column(page, "kernels", 6)[-1] == "3.75 GB"
    page.get_by_label("Filter by name").fill("gammabeta")
    assert column(page, "kernels", 3) == ["latency (DRAM 30%, issue 12%)"]


def test_the_region_tree_folds(opened, machine):
    machine.measure("k=1 push=a k=2 push=b k=4 pop pop")
    page = opened("run")
    assert sorted(column(page, "regions", 3)) == ["1", "4", "6"]
    page.locator("#regions [aria-expanded]").click()
    assert sorted(column(page, "regions", 3)) == ["1", "6"]


def test_both_kernels_sit_near_their_roofs(opened):
    page = opened(RECORDED / "roofline")
    text = page.locator("#roofline").text_content()
    assert all(it in text for it in ["DRAM 3.35 TB/s", "FP32 66.", "FP32: 32."])
    assert 85 < float(re.search(r"copy16 at ([\d.]+)% of the DRAM roof", text)[1]) < 100
    assert opened(RECORDED / "mixed").locator("#roofline circle").count() == 2


def test_counters_over_time_zoom(opened):
    chart = opened(RECORDED / "timeline").locator("#timeline svg")
    whole = chart.text_content()
    assert "dram_read" in whole
    chart.drag_to(chart, source_position={"x": 400, "y": 50}, target_position={"x": 700, "y": 50})
    assert chart.text_content() != whole
    chart.click()
    assert chart.text_content() == whole


def test_imbalance_across_ranks(opened, machine):
    command = ["nvcd-run", "-e", WARPS, "-o", "run", "mpirun", "--oversubscribe", "-n", "3"]
    machine.run([*command, *scene("dev=rank k=rank")], FAKE_GPUS="GH100,GH100,GH100")
    page = opened("run")
    assert page.locator("#ranks tbody td").all_inner_texts()[:5] == ["bump", "1", "2", "3", "50.0%"]
    assert page.locator("#ranks rect").count() == 3


def test_a_comparison(opened, machine):
    machine.measure("k=100 name=gone k=1")
    (machine.folder / "run").rename(machine.folder / "old")
    machine.measure("k=150")
    assert sorted(column(opened("old", "run"), "comparison", 4)) == ["+50.0%", "vanished"]


def test_a_graphs_kernels(opened, machine):
    usual().save(machine)
    page = opened("run")
    assert column(page, "kernels", 1) == ["graph 1", "graph 1", ""]
    page.get_by_role("button", name="kernel", exact=True).click()
    assert column(page, "kernels", 2) == ["gemm", "gemm", "norm"]
    assert column(opened("run", "--graphs", "whole"), "kernels", 1) == ["graph 1", "gemm"]


def test_graphs_are_compared_whole_if_one_side_lacks_their_kernels(opened, machine):
    usual().save(machine)
    Process().launch(GEMM, 50, 7).launch(GRAPH, 4000, 420).save(machine, "old")
    assert sorted(column(opened("old", "run"), "comparison", 4)) == ["+100.0%", "0.0%"]
    assert column(opened("run", "run"), "comparison", 2) == ["gemm", "norm", "gemm"]


def test_annotated_source(opened):
    page = opened(RECORDED / "planted", "--source-dir", ROOT)
    guilty = page.locator("#source tr", has=page.locator(".finding:not(:empty)")).all_inner_texts()
    assert ["// guilty" in line for line in guilty] == [True] * 3
    assert "reads 8 times the sectors it needs" in guilty[0]
    assert "--source-dir" in opened(RECORDED / "planted").locator("#source").inner_text()


@pytest.mark.parametrize(("options", "share"), [("", "33.3%"), ("--sample 5", "~33.3%")])
def test_the_instruction_mix_marks_estimates(opened, machine, options, share):
    machine.nvcd_run(f"--per line {options}", scene("times=10 ( k=2 )"))
    assert column(opened("run"), "mix", 2) == [share]


def test_names_stay_text(opened, machine):
    name = "</script><img src=x onerror=alert(1)><!-- /*script*/"
    machine.nvcd_run("", scene([f"name={name}", f"push={name}", "k=1", "pop"]))
    page = opened("run")
    assert [column(page, "kernels", at) for at in [1, 2]] == [[name], [name]]
    assert page.locator("img").count() == 0


def test_a_run_with_nothing_in_it(opened, machine):
    machine.measure("ready")
    assert "no kernel ran" in opened("run").locator("header").inner_text()
