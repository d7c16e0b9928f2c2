"""Reports of runs with CUDA graphs, from records that are written here."""

import csv
import io
import json
import sys

import pytest
from harness import DURATION, RECORDED, ROOT

pytestmark = pytest.mark.fake_only

HEADER = json.loads(next((RECORDED / "mixed").iterdir()).read_text().splitlines()[0])["header"]
KERNELS = ["gemm", "norm", "graph 1", "graph 2"]
GEMM, NORM, GRAPH, OTHER_GRAPH = range(4)
REGIONS = {"": 0, "warmup": 1, "step": 2}
SUMMED = {"quality": "estimated", "reason": "a sum over kernels", "only": [0], "stand_in": True}


class Process:
    """Writes one file. A graph is a gemm of 100 units of work, a norm of 10, and another gemm."""

    def __init__(self, groups=(("work",),), **header):
        names = [DURATION, *(name for group in groups for name in group)]
        metrics = [{"name": name, "unit": "", "formula": name} for name in names]
        metrics[0] |= {"name": "time", "unit": "nanosecond"}
        plan = {
            "id": 0,
            "device": HEADER["devices"][0]["uuid"],
            "chip": "GH100",
            "engine": "range",
            "counters": [{"name": name, "combine": "sum"} for name in names],
            "groups": [[0, *map(names.index, group)] for group in groups],
            "metrics": metrics,
        }
        regions = [{"id": at, "parent": 0, "name": name} for name, at in REGIONS.items() if at]
        self.records = [{"header": HEADER | header}, {"plan": plan}]
        self.records += [{"kernel": {"id": at, "name": name}} for at, name in enumerate(KERNELS)]
        self.records += [{"region": region} for region in regions]
        self.n, self.group, self.late = 0, header.get("pass", 1) - 1, []

    def place(self, kernel, region):
        shape = [int(kernel < GRAPH)] * 6
        return {"plan": 0, "kernel": kernel, "region": REGIONS[region], "shape": shape}

    def launch_of(self, kernel, time, work, region, doubts=()):
        reading = {"group": self.group, "values": [time, work], "doubts": doubts}
        own = {"n": self.n, "context": 1, "stream": 7, "reading": reading}
        return self.place(kernel, region) | own

    def launch(self, kernel, time, work, region="", doubts=(), **more):
        self.records.append({"launch": self.launch_of(kernel, time, work, region, doubts) | more})
        self.n += 1
        return self

    def whole(self, times=1, graph=GRAPH, region=""):
        for _ in range(times):
            self.launch(graph, 2000, 210, region, nodes="counted")
        for kernel, count in [(GEMM, 2), (NORM, 1)]:
            skipped = self.place(kernel, region) | {"launches": count * times, "why": "sampled"}
            self.late.append({"skipped_nodes": {"graph": graph, "skipped": skipped}})
        return self

    def by_node(self, gemm=100, graph=GRAPH, region=""):
        for index, (kernel, work) in enumerate([(GEMM, gemm), (NORM, 10), (GEMM, gemm)]):
            launch = self.launch_of(kernel, 10 * work, work, region)
            self.records.append({"node": {"graph": graph, "index": index, "launch": launch}})
        work = 2 * gemm + 10
        return self.launch(graph, 10 * work, work, region, [SUMMED], nodes="read")

    def save(self, machine, run="run", name="a"):
        (machine.folder / run).mkdir(exist_ok=True)
        records = [*self.records, *self.late, {"end": {"launches": self.n}}]
        text = "".join(json.dumps(record) + "\n" for record in records)
        (machine.folder / run / f"{name}.jsonl").write_text(text)


def usual(**header):
    """A gemm outside, and four replays of which the second is by node."""
    return Process(**header).launch(GEMM, 50, 7).whole().by_node().whole(2)


def report(machine, flags="", status=0):
    return machine.run(f"nvcd-report {flags}", status)


def lines(machine, flags="", metric="work"):
    rows = csv.DictReader(io.StringIO(report(machine, f"run --format csv {flags}").out))
    return [row for row in rows if row["metric"] == metric]


def cells(machine, columns, flags="--graphs nodes", metric="work"):
    return [",".join(row[it] for it in columns.split()) for row in lines(machine, flags, metric)]


def test_scripts_get_one_row_for_a_graph_timed_by_its_whole_replays(machine):
    usual().save(machine)
    columns = "kernel launches value quality"
    assert cells(machine, columns, "") == ["gemm,1,7,exact", "graph 1,4,840,exact"]
    assert cells(machine, columns, "", "time")[1] == "graph 1,4,8000,estimated"
    assert list(lines(machine)[0])[-1] == "adopted"


@pytest.mark.parametrize(
    "form",
    ["csv", "json", "baseline", "ncu-csv", "libnvcd", "csv --by launch", "table --graphs whole"]
    + ["table --by region", "table --by rank", "trace --graphs whole"],
)
def test_the_whole_view_is_blind_to_nodes(machine, form):
    usual().save(machine)
    bare = usual()
    bare.records, bare.late = [it for it in bare.records if "node" not in it], []
    bare.save(machine, "bare")
    assert report(machine, f"run --format {form}") == report(machine, f"bare --format {form}")


def test_kernels_are_scaled_over_all_replays_and_kept_apart_from_those_outside(machine):
    usual().save(machine)
    assert cells(machine, "graph kernel launches value quality coverage") == [
        ",gemm,1,7,exact,1",
        "graph 1,gemm,8,800,estimated,0.25",
        "graph 1,norm,4,40,estimated,0.25",
    ]
    assert list(lines(machine, "--graphs nodes")[0])[-2:] == ["adopted", "graph"]
    whole = machine.report()
    nodes = json.loads(report(machine, "run --format json --graphs nodes").out)
    assert [row.get("graph", "absent") for row in nodes["rows"]] == ["absent", *["graph 1"] * 2]
    assert nodes | {"rows": []} == whole | {"rows": []}
    assert (whole["complete"], whole["launches"]["seen"]) == (True, 5)


def test_kernels_are_exact_if_every_replay_is_by_node(machine):
    Process().by_node().by_node(gemm=200).save(machine)
    assert cells(machine, "kernel value quality") == ["gemm,600,exact", "norm,20,exact"]
    assert cells(machine, "value reason", "", "time") == ["6200,a sum over kernels"]


def test_the_table_shows_kernels_and_says_why_they_are_estimated(machine):
    usual().save(machine)
    table = report(machine, "run").out
    heading, *rows = (line.split() for line in table.splitlines()[:3])
    assert heading[:2] == ["graph", "kernel"]
    assert [row[:3] for row in rows] == [["graph", "1", "gemm"], ["graph", "1", "norm"]]
    assert "only some of the graph's replays were measured kernel by kernel" in table
    assert "5 launches: 5 measured" in table
    assert "| graph 1 | norm |" in report(machine, "run --format markdown").out


def test_a_graph_with_no_read_kernel_and_unmarked_replays_keep_their_rows(machine):
    Process().whole(graph=OTHER_GRAPH).by_node().launch(GRAPH, 2000, 210).save(machine)
    assert cells(machine, "graph kernel launches value quality") == [
        ",graph 1,1,210,exact",
        ",graph 2,1,210,exact",
        "graph 1,gemm,2,200,exact",
        "graph 1,norm,1,10,exact",
    ]


def test_each_process_shows_what_it_knows_of_a_graph(machine):
    Process(rank=0).whole().save(machine, name="a")
    Process(rank=1).whole().by_node().save(machine, name="b")
    Process(rank=2).by_node(gemm=400).launch(GEMM, 50, 7).save(machine, name="c")
    assert cells(machine, "kernel launches value")[1:] == [
        "graph 1,1,210",
        "gemm,6,1500",
        "norm,3,30",
    ]
    by_rank = cells(machine, "rank graph value max", "--graphs nodes --by rank -k gemm")
    assert by_rank == ["1,graph 1,400,800", "2,,7,7", "2,graph 1,800,800"]


def test_a_first_node_may_come_after_any_number_of_replays(machine):
    Process().whole(20_000).by_node().save(machine)
    assert cells(machine, "kernel launches") == ["gemm,40002", "norm,20001"]


def test_a_region_with_no_replay_by_node_is_estimated_from_the_others(machine):
    process = Process().launch(GEMM, 50, 7, "warmup").whole(3, region="warmup")
    process.by_node(region="step").save(machine)
    assert cells(machine, "region value quality coverage error", "--graphs nodes -k gemm") == [
        "warmup,7,exact,1,",
        "warmup,600,estimated,0,",
        "step,200,exact,1,",
    ]
    columns = "region launches value quality"
    assert cells(machine, columns, "--by region") == ["warmup,4,637,exact", "step,1,210,exact"]
    by_node = cells(machine, columns, "--by region --graphs nodes")
    assert by_node == ["warmup,10,637,estimated", "step,3,210,exact"]


def test_a_lost_node_is_a_lost_replay(machine):
    process, lost = Process().by_node(), {"launches": 1, "why": {"lost": "overflow"}}
    process.records.append({"skipped": process.place(GRAPH, "") | lost | {"nodes": "read"}})
    skipped = process.place(NORM, "") | lost
    process.late.append({"skipped_nodes": {"graph": GRAPH, "skipped": skipped}})
    process.n += 1
    process.save(machine)
    assert cells(machine, "kernel value reason")[1:] == [
        "norm,20,from some of the launches: overflow"
    ]
    assert "2 launches: 1 measured, 1 skipped (overflow)" in report(machine, "run").out


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("-k 'graph 1'", ["graph 1,gemm", "graph 1,norm"]),
        ("--kernel-exclude 'graph 1'", [",gemm"]),
        ("-k gemm", [",gemm", "graph 1,gemm"]),
        ("--sort work --top 2", ["graph 1,gemm", "graph 1,norm"]),
        ("--region step", []),
    ],
)
def test_filters_and_orders(machine, flags, expected):
    usual().save(machine)
    assert cells(machine, "graph kernel", f"--graphs nodes {flags}") == expected


def test_a_filter_that_needs_the_kernels_says_so(machine):
    usual().save(machine)
    assert "add --graphs nodes" in report(machine, "run --format csv -k norm").err


def test_by_launch_and_in_a_trace_only_a_read_replay_is_its_kernels(machine):
    usual().save(machine)
    expected = ["0,gemm,,", "1,graph 1,,", "2,gemm,graph 1,0", "2,norm,graph 1,1"]
    expected += ["2,gemm,graph 1,2", "3,graph 1,,", "4,graph 1,,"]
    assert cells(machine, "launch kernel graph node", "--graphs nodes --by launch") == expected
    assert cells(machine, "value quality", "--by launch", "time")[2] == "2100,estimated"
    events = json.loads(report(machine, "run --format trace").out)["traceEvents"]
    slices = [it["args"] for it in events if it.get("cat") == "kernel"]
    fields = ["launch", "kernel", "graph", "node"]
    assert [",".join(str(it.get(name, "")) for name in fields) for it in slices] == expected


def test_reruns_join_their_nodes(machine):
    for run in [1, 2]:
        process = Process([["work"], ["more"]], **{"pass": run})
        process.whole().by_node(gemm=100 * run).save(machine, name=str(run))
    flags = "--graphs nodes --by launch"
    assert cells(machine, "node value", flags) == [",210", "0,100", "1,10", "2,100"]
    assert cells(machine, "node value", flags, "more") == [",210", "0,200", "1,10", "2,200"]
    assert cells(machine, "launches value", metric="more") == ["4,800", "2,20"]
    for view in ["nodes", "whole"]:
        assert set(cells(machine, "quality", f"--graphs {view}", "time")) == {"estimated"}


def test_a_baseline_keeps_its_view(machine):
    usual().save(machine)
    Process().launch(GEMM, 50, 7).whole().by_node(gemm=110).whole(2).save(machine, "new")
    report(machine, "run --format baseline -o whole.jsonl")
    report(machine, "run --format baseline --graphs nodes -o nodes.jsonl")
    first = [
        json.loads((machine.folder / name).read_text().splitlines()[0]).get("graphs")
        for name in ["whole.jsonl", "nodes.jsonl"]
    ]
    assert first == [None, "nodes"]

    gate = "--max-increase work=5% --format json"
    report(machine, f"diff whole.jsonl new {gate}")
    report(machine, f"diff run new {gate}")
    report(machine, f"diff run nodes.jsonl {gate}")
    report(machine, f"diff nodes.jsonl new {gate} --kernel-exclude 'graph 1'")
    for sides in ["nodes.jsonl new", "run new --graphs nodes"]:
        changes = json.loads(report(machine, f"diff {sides} {gate}", 1).out)["changes"]
        assert [(it.get("graph"), it["kernel"], it["outcome"]) for it in changes] == [
            ("graph 1", "gemm", "regressed"),
            (None, "gemm", "ok"),
            ("graph 1", "norm", "ok"),
        ]
    for sides, cure in [
        ("nodes.jsonl new --graphs whole", "whole"),
        ("whole.jsonl new --graphs nodes", "nodes"),
        ("nodes.jsonl whole.jsonl", "nodes"),
    ]:
        assert f"Save it again with --graphs {cure}" in report(machine, f"diff {sides}", 2).err


@pytest.mark.parametrize("view", ["nodes", "whole"])
@pytest.mark.parametrize(
    ("kind", "field"),
    [("node", it) for it in ["graph", "launch.kernel", "launch.region", "launch.plan", "launch"]]
    + [("skipped_nodes", it) for it in ["graph", "skipped.kernel", "skipped.region"]],
)
def test_a_damaged_record_of_nodes_makes_the_run_incomplete(machine, view, kind, field):
    process = usual()
    holder = next(it[kind] for it in process.records + process.late if kind in it)
    *around, name = field.split(".")
    (holder[around[0]] if around else holder)[name] = 99
    process.save(machine)
    read = json.loads(report(machine, f"run --format json --by launch --graphs {view}").out)
    assert not read["complete"]
    assert "1 damaged line" in read["problems"][0]
    assert len(read["rows"]) == (5 if view == "whole" else 7 - (kind == "node"))


def test_a_graphs_name_stays_text(machine):
    process = usual()
    process.records[2 + GRAPH]["kernel"]["name"] = '=a,"\x1b[2J'
    process.save(machine)
    assert cells(machine, "graph")[1] == "'=a,\"\x1b[2J"
    assert "\x1b" not in report(machine, "run").out


def test_dashing_keeps_a_graphs_kernels_apart(machine):
    usual().save(machine)
    report(machine, "run --format dashing --graphs nodes -o study")
    heading = (machine.folder / "study/nvcd.csv").read_text().splitlines()[0]
    assert heading == ",gemm,graph 1/gemm,graph 1/norm"


def test_python_gives_either_view(machine):
    usual().save(machine)
    script = """if True:
        import nvcd
        whole, nodes = nvcd.load("run"), nvcd.load("run", graphs="nodes")
        assert [(it.graph, it.kernel) for it in whole.rows] == [(None, "gemm"), (None, "graph 1")]
        assert [it.graph for it in nodes.rows] == [None, "graph 1", "graph 1"]
        assert whole.grouped(graphs="nodes").rows == nodes.rows
        assert [it.details["node"] for it in nodes.grouped("launch").rows if it.graph] == [0, 1, 2]
        print(whole)
    """
    assert "norm" in machine.run([sys.executable, "-c", script], PYTHONPATH=ROOT / "python").out
