"""The export command, and its tables and trees, each read by its real consumer."""

import csv
import gzip
import json
import os
import re
import resource
import signal
import sqlite3

import duckdb
import pytest
from support.harness import (
    BUILD,
    DEPS,
    GPUTAPE,
    ROOT,
    eventually,
    gputape,
    need,
    operations,
    report,
    run,
    start,
)
from support.samples import AWKWARD_NAMES, BAD_BYTES_AS_READ, awkward_tape, export, model_tape

FORMATS = ["csv", "sqlite", "perfetto", "chrome", "hatchet", "pprof", "folded", "tape"]
KERNEL_TOTALS = "SELECT name, SUM(end_ns - start_ns) FROM {} WHERE kind = 'kernel' GROUP BY name"
LINE = "train (train.py:3);forward (model.py:9)"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return model_tape(tmp_path_factory.mktemp("model") / "model.tape")


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    return awkward_tape(tmp_path_factory.mktemp("awkward") / "awkward.tape")


def kernel_totals(tape):
    return {row["name"]: row["total_ns"] for row in report(tape)["kernels"] if row["total_ns"]}


def pprof(*arguments):
    go = need(DEPS / "export" / "bin" / "go")
    settings = {"GOTOOLCHAIN": "local", "GOCACHE": DEPS / "export" / "go-cache", "CGO_ENABLED": 0}
    return run(go, "tool", "pprof", *arguments, env=settings, timeout=900).stdout


def test_csv_has_the_columns_of_the_contract(model):
    rows = operations(model)
    contract = "id,parent_id,launch_id,kind,name,api,host,rank,pid,tid,device,queue,launch_ns,"
    contract += "start_ns,end_ns,bytes,scope,stack"
    assert list(rows[0])[:18] == contract.split(",")
    assert list(rows[0].values())[:18] == [
        *(1, None, 1, "kernel", "gemm", "cuda", "node", 2, 7, 7, "0", "5"),
        *(1010, 1100, 2100, None, "step", LINE),
    ]
    assert json.loads(rows[0]["attributes"]) == {"warps": 4}
    named = {row["name"]: row for row in rows}
    assert len(rows) == 12
    assert (named["upload"]["bytes"], named["upload"]["scope"]) == (4096, "step/backward")
    assert named["attention"]["scope"] == "decode/capture/layer0"
    assert named["triangles"]["parent_id"] == named["shadows"]["id"]
    assert [named["broken"][key] for key in ("start_ns", "end_ns", "flags")] == [
        None,
        None,
        "invalid",
    ]
    assert [named["orphan"][key] for key in ("launch_id", "launch_ns", "tid")] == [None] * 3


def test_csv_holds_any_table(model):
    text = gputape("export", model, "--format", "csv", "--table", "marks", "-o", "-").stdout
    marks = [
        (row["time_ns"], row["kind"], row["name"]) for row in csv.DictReader(text.splitlines())
    ]
    assert marks[2:] == [
        ("7500", "mark", "checkpoint"),
        ("7600", "gap_begin", "given away"),
        ("7700", "gap_end", "given away"),
    ]


def test_csv_keeps_names_as_text_in_a_spreadsheet(awkward):
    rows = operations(awkward)
    guarded = {"=1+1": "'=1+1", "@SUM(A1)": "'@SUM(A1)", "'-quoted": "''-quoted"}
    expected = [guarded.get(name, name) for name in [*AWKWARD_NAMES, BAD_BYTES_AS_READ]]
    assert [row["name"] for row in rows] == expected
    assert not [cell for row in rows for cell in row.values() if str(cell).startswith(("=", "@"))]
    assert rows[7]["scope"] == r"semi;colon\/slash\\back"
    assert rows[7]["stack"] == r"semi\;colon/slash\\back (semi\;colon/slash\\back:1)"
    strict = duckdb.execute("SELECT name FROM read_csv(?, strict_mode = true)", [f"{awkward}.csv"])
    assert [name for (name,) in strict.fetchall()] == expected


def test_duckdb_and_sqlite_give_the_totals_of_the_report(model, tmp_path):
    table = export(model, tmp_path / "run.csv.gz")
    database = sqlite3.connect(export(model, tmp_path / "run.sqlite"))
    expected = {"gemm": 2000, "relu": 600, "attention": 500, "early": 30, "orphan": 30}
    assert kernel_totals(model) == expected
    expected["broken"] = None
    assert dict(duckdb.sql(KERNEL_TOTALS.format(f"'{table}'")).fetchall()) == expected
    assert dict(database.execute(KERNEL_TOTALS.format("operations"))) == expected


def test_sqlite_tables_join(model, tmp_path):
    database = sqlite3.connect(export(model, tmp_path / "run.db"))
    joined = """
        SELECT calls.name, scopes.name, scopes.duration_ns, devices.name, queues.number
        FROM operations JOIN calls USING (launch_id)
        JOIN scopes ON scopes.id = operations.scope_id
        JOIN devices ON devices.id = operations.device
        JOIN queues ON queues.id = operations.queue_id
        WHERE operations.name IN ('upload', 'attention') GROUP BY 1
    """
    assert database.execute(joined).fetchall() == [
        ("cuGraphLaunch", "decode", 100, "Test GPU", 5),
        ("cuMemcpyHtoD", "backward", 500, "Test GPU", 6),
    ]
    for sql, rows in {
        "action, bytes FROM memory": [("allocate", 1000), ("free", None)],
        "time_ns, value, unit FROM plots": [(1000, 100.0, "W"), (3000, 300.0, "W")],
        "tid, name FROM threads": [(7, "main"), (8, "")],
        "name FROM scopes WHERE left_open": [("never ends",)],
        "operations, unfinished, invalid, clean FROM health": [(12, 1, 1, 1)],
    }.items():
        assert database.execute(f"SELECT {sql}").fetchall() == rows


def test_the_manual_has_every_column_and_its_queries_run(model, tmp_path):
    database = sqlite3.connect(export(model, tmp_path / "run.db"))
    manual = (ROOT / "docs" / "export.md").read_text()
    columns = "SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c"
    for table, column in database.execute(columns):
        assert f"`{table}`" in manual
        assert f"`{column}`" in manual
    queries = re.search(r"```sql\n(.*?)```", manual, re.DOTALL)[1].split(";")[:-1]
    assert len(queries) >= 3
    for query in queries:
        assert database.execute(query).fetchall(), query


def test_sqlite_keeps_names_as_text(awkward, tmp_path):
    database = sqlite3.connect(export(awkward, tmp_path / "run.db"))
    names = [name for (name,) in database.execute("SELECT name FROM operations")]
    assert names == [*AWKWARD_NAMES, BAD_BYTES_AS_READ]
    for name, attributes in database.execute("SELECT name, attributes FROM scopes LIMIT 10"):
        assert json.loads(attributes) == {name: name}


@pytest.mark.filterwarnings("ignore:The inplace keyword")
def test_hatchet_sums_the_tree(model, tmp_path):
    import hatchet

    tree, _devices = json.loads(export(model, tmp_path / "run.hatchet").read_text())
    graph = hatchet.GraphFrame.from_literal([tree])
    graph.update_inclusive_columns()
    nodes = graph.dataframe.groupby("name").sum()
    times = nodes["time (ns) (inc)"]
    assert [times[name] for name in ("ROOT", "step", "backward", "layer0")] == [
        3460,
        2700,
        100,
        500,
    ]
    assert {name: times[name] for name in kernel_totals(model)} == kernel_totals(model)
    assert (nodes["count (inc)"]["step"], nodes["flops (inc)"]["ROOT"]) == (5, 8e6)


@pytest.mark.timeout(1000)
def test_pprof_has_functions_lines_and_counts(model, awkward, tmp_path):
    path = export(model, tmp_path / "run.pb.gz")
    top = pprof("-top", "-lines", "-unit=ns", "-nodefraction=0", path)
    assert "of 3460ns total" in top
    assert re.search(r"2000ns .* 2000ns .* gemm", top)
    assert re.search(r" 0 .* 2600ns .* forward model.py:9", top)
    assert re.search(r" 2 .* relu", pprof("-top", "-sample_index=operations", path))
    assert "größe 核" in pprof("-top", export(awkward, tmp_path / "awkward.pprof"))


def test_folded_stacks_follow_stacks_or_scopes(model, awkward, tmp_path):
    def folded(tape, *flags):
        lines = export(tape, tmp_path / "run.folded", *flags).read_text().splitlines()
        return {path: int(value) for path, value in (line.rsplit(" ", 1) for line in lines)}

    assert folded(model)[f"{LINE};gemm"] == 2000
    assert folded(model, "--by", "scope")["decode;capture;layer0;attention"] == 500
    assert sum(folded(model).values()) == 3460
    assert [(path.count(";"), ns) for path, ns in folded(awkward).items()] == [(1, 10)] * 11


@pytest.mark.parametrize("name", ["run.json", "run.hatchet"])
def test_json_is_strict(awkward, tmp_path, name):
    texts = set()
    text = export(awkward, tmp_path / name).read_bytes().decode()
    json.loads(text, object_hook=lambda members: texts.add(members.get("name")))
    assert texts >= set(AWKWARD_NAMES)


@pytest.mark.parametrize("format_name", FORMATS)
def test_every_format_takes_a_slice(model, tmp_path, format_name):
    flags = ("--format", format_name, "--from", "2us", "--to", "7us", "--match", "relu|backward")
    path = export(model, tmp_path / "slice", *flags)
    if format_name == "tape":
        path = export(path, tmp_path / "slice.csv")
    data = path.read_bytes()
    kept = [name for name in (b"gemm", b"relu", b"upload", b"attention", b"orphan") if name in data]
    assert kept == [b"relu", b"upload"]


def test_the_name_gives_the_format_and_the_compression(model, tmp_path):
    assert gzip.decompress(export(model, tmp_path / "a.json.gz").read_bytes()).startswith(b"{")
    assert export(model, tmp_path / "a.hatchet.json").read_bytes().startswith(b"[")
    assert export(model, tmp_path / "A.CSV").read_bytes().startswith(b"id,")
    for _ in range(2):
        export(model, f"{tmp_path}/tapes/", "--format", "tape")
    assert len(list((tmp_path / "tapes").glob("*.tape"))) == 2


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "add -o FILE"),
        (["-o", "run.xyz"], "cannot tell the format"),
        (["-o", "run", "--format", "perfeto"], "did you mean 'perfetto'"),
        (["-o", "run.csv", "--table", "kernel"], "unknown table 'kernel'"),
        (["-o", "run.csv", "--by", "stack"], "--by does not go with"),
        (["-o", "run.db.gz"], "cannot be compressed"),
        (["-o", "-", "--format", "sqlite"], "needs a plain file"),
        (["-o", "no/such/run.csv"], "No such file"),
        (["-o", "/dev/full", "--format", "csv"], "No space left"),
        (["missing.tape", "-o", "run.csv"], "missing.tape"),
    ],
)
def test_bad_usage_gets_one_line_and_leaves_no_file(model, tmp_path, arguments, cause):
    message = gputape("export", model, *arguments, status=2, cwd=tmp_path).stderr
    assert cause in message
    assert message.count("\n") == 1
    assert not list(tmp_path.iterdir())


def test_an_input_is_never_replaced_and_a_tape_only_by_force(tape, tmp_path):
    before = model_tape(tape).read_bytes()
    (tmp_path / "soft.csv").symlink_to(tape)
    (tmp_path / "hard.csv").hardlink_to(tape)
    for output in (tape, tmp_path / "soft.csv", tmp_path / "hard.csv"):
        refusal = gputape("export", tmp_path, "-o", output, "--force", status=2)
        assert "one of the inputs" in refusal.stderr
    assert tape.read_bytes() == before
    other = awkward_tape(tmp_path / "other.tape")
    assert "--force" in gputape("export", tape, "-o", other, status=2).stderr
    misnamed = awkward_tape(tmp_path / "other.csv")
    assert "--force" in gputape("export", tape, "-o", misnamed, status=2).stderr
    assert len(operations(export(tape, other, "--force"))) == 12


@pytest.mark.parametrize("format_name", FORMATS)
def test_a_failed_export_leaves_the_old_file(model, tmp_path, format_name):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    (tmp_path / "out").write_text("old")
    arguments = ("export", model, "--format", format_name, "-o", tmp_path / "out")
    assert "cannot write" in gputape(*arguments, status=2, preexec_fn=limit_files).stderr
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"out": "old"}


def test_an_interrupted_export_leaves_nothing(tape, tmp_path):
    run(BUILD / "bench" / "training_tape", tape, 500_000)
    folder = tmp_path / "out"
    folder.mkdir()
    process = start(GPUTAPE, "export", tape, "-o", folder / "run.json.gz")
    eventually(lambda: any(path.stat().st_size for path in folder.iterdir()))
    process.send_signal(signal.SIGTERM)
    process.communicate()
    assert (process.returncode, os.listdir(folder)) == (-signal.SIGTERM, [])


def test_losses_are_told(model, tmp_path):
    told = gputape("export", model, "-o", tmp_path / "a.csv").stderr
    assert "1 cuda launch of process" in told
    assert "1 operation had invalid times" in told
