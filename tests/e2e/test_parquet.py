"""A fleet's tapes as Parquet, read by DuckDB, Spark and pyarrow."""

import importlib
import json
import os
import re
import resource
import sys

import duckdb
import pyarrow
import pyarrow.parquet
import pytest
from support.harness import BUILD, ROOT, need, run
from support.samples import awkward_tape, model_tape
from support.tapes import Tape

MANUAL = (ROOT / "docs" / "python.md").read_text()
QUERY = re.search(r"```sql\n(.*?);\n```", MANUAL, re.DOTALL)[1]
IN_DUCKDB = re.search(r'^duckdb\.sql\("""(.*?)"""\)', MANUAL, re.DOTALL | re.MULTILINE)[1]
IN_SPARK = re.search(r"^spark\..*", MANUAL, re.MULTILINE)[0]

# Host, rank, and the durations of the kernel "gemm". The medians' median is 100.
FLEET = [
    ("a", 0, [90, 100, 900]),
    ("a", 1, [300, 300]),
    ("../b=c", 2, [50]),
    ("a", None, [150, 250]),
    ("", None, [80]),
]
SLOWEST_FIRST = [
    ["gemm", "a", 1, 300, 3],
    ["gemm", "a", None, 200, 2],
    ["gemm", "a", 0, 100, 1],
    ["gemm", None, None, 80, 0.8],
    ["gemm", "../b=c", 2, 50, 0.5],
]


@pytest.fixture(scope="module")
def gputape():
    sys.path.append(str(BUILD / "python"))
    return importlib.import_module("gputape")


def write(path, *processes):
    tape = Tape()
    for pid, (host, rank, durations) in enumerate(processes, 100):
        main = tape.thread(tape.process(pid=pid, host=host, rank=rank), tid=pid)
        queue = tape.queue(tape.device(main.process, ordinal=pid))
        for step, duration in enumerate(durations):
            launch = main.launch(1000 * step, 1000 * step + 5)
            start = 1000 * step + 10
            main.operation(launch, tape.work("gemm"), queue, start, start + duration)
    return tape.write(path)


def rows_in(fleet, query):
    database = duckdb.connect()
    database.sql(IN_DUCKDB.replace("fleet", str(fleet)))
    return [list(row) for row in database.sql(query).fetchall()]


@pytest.fixture
def fleet(gputape, tmp_path):
    """A job of three ranks, written twice, and two programs on their own."""
    job = write(tmp_path / "job.tape", *FLEET[:3])
    for tape in (
        job,
        write(tmp_path / "1.tape", FLEET[3]),
        write(tmp_path / "2.tape", FLEET[4]),
        job,
    ):
        gputape.open(tape).to_parquet(tmp_path / "fleet")
    return tmp_path / "fleet"


def test_the_manuals_query_on_duckdb(fleet):
    assert rows_in(fleet, QUERY) == SLOWEST_FIRST
    assert rows_in(fleet, "SELECT count(*), count(DISTINCT run) FROM operations") == [[9, 3]]
    assert list((fleet / "operations" / "host=a" / "rank=0").glob("*.parquet"))
    assert not list(fleet.glob(".*"))


def test_the_manuals_query_on_spark(fleet):
    need("java")
    tables = sorted(os.listdir(fleet))
    everything = [f"SELECT count(to_json(struct(*))) FROM parquet.`{fleet / t}`" for t in tables]
    program = ROOT / "tests" / "python" / "spark_query.py"
    said = run(sys.executable, program, IN_SPARK, QUERY, *everything, cwd=fleet.parent).stdout
    slowest_first, *counts = json.loads(said.splitlines()[-1])
    assert slowest_first == SLOWEST_FIRST
    assert {table: count for table, ((count,),) in zip(tables, counts, strict=True)} == {
        **{"operations": 9, "calls": 9, "health": 3, "inputs": 3},
        **dict.fromkeys(["devices", "processes", "queues", "threads"], 5),
    }


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("make", [model_tape, awkward_tape])
def test_files_hold_the_tables_with_their_types(gputape, tape, tmp_path, make):
    opened = gputape.open(make(tape))
    opened.to_parquet(tmp_path / "fleet")
    for name in opened.tables:
        expected = pyarrow.table(opened.table(name))
        files = list((tmp_path / "fleet" / name).rglob("*.parquet"))
        assert bool(files) == bool(len(expected))
        if "rank" in expected.column_names:
            expected = expected.drop_columns(["host", "rank"])
        if files:
            found = pyarrow.concat_tables(pyarrow.parquet.ParquetFile(f).read() for f in files)
            assert found.schema.types == [*expected.schema.types, pyarrow.string(), pyarrow.int64()]
            found = found.drop_columns(["run", "run_origin_ns"])
            assert sorted(map(repr, found.to_pylist())) == sorted(map(repr, expected.to_pylist()))


def test_more_ranks_than_files_can_be_open(tape, tmp_path):
    write(tape, *(("node", rank, [rank + 1] * 2) for rank in range(150)))
    run(
        *(
            sys.executable,
            "-c",
            "import gputape, sys; gputape.open(sys.argv[1]).to_parquet('fleet')",
        ),
        tape,
        cwd=tmp_path,
        env={"PYTHONPATH": BUILD / "python"},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128)),
    )
    totals = "SELECT rank, sum(duration_ns) FROM operations GROUP BY rank ORDER BY rank"
    assert rows_in(tmp_path / "fleet", totals) == [[rank, 2 * rank + 2] for rank in range(150)]


def test_a_run_in_several_files_is_replaced_by_one_in_fewer(gputape, tape, tmp_path, monkeypatch):
    run(BUILD / "bench" / "training_tape", tape, 140_000)
    fleet, counts = tmp_path / "fleet", "SELECT count(*), count(DISTINCT id) FROM operations"
    for groups, files in ((1, 3), (128, 1)):
        monkeypatch.setattr("gputape._parquet.MOST_GROUPS_IN_A_FILE", groups)
        gputape.open(tape).to_parquet(fleet, "operations")
        assert len(list(fleet.rglob("*.parquet"))) == files
        assert rows_in(fleet, counts) == [[140_000, 140_000]]


def bytes_read():
    with open("/proc/self/io") as counts:
        return int(counts.readline().split()[1])


def test_all_tables_take_one_pass(gputape, tape, tmp_path):
    run(BUILD / "bench" / "training_tape", tape, 200_000)
    gputape.open(tape).to_parquet(tmp_path / "imports", "health")
    opened = gputape.open(tape)
    assert opened.warnings == []
    before = bytes_read()
    opened.to_parquet(tmp_path / "fleet")
    assert 0.9 < (bytes_read() - before) / tape.stat().st_size < 1.5


def test_a_failure_leaves_nothing(gputape, tape, tmp_path, monkeypatch):
    opened = gputape.open(write(tape, *FLEET[:3]))
    with pytest.raises(gputape.Error, match="no table 'nothing'"):
        opened.to_parquet(tmp_path / "fleet", "operations", "nothing")
    monkeypatch.setattr(pyarrow.parquet.ParquetWriter, "write_batch", None)
    with pytest.raises(TypeError):
        opened.to_parquet(tmp_path / "fleet")
    assert not list((tmp_path / "fleet").iterdir())


def test_a_missing_pyarrow_is_named(tape, tmp_path):
    code = """import gputape, sys
sys.modules["pyarrow"] = None
gputape.open(sys.argv[1]).to_parquet("fleet")"""
    env = {"PYTHONPATH": BUILD / "python"}
    said = run(sys.executable, "-c", code, write(tape, FLEET[3]), env=env, cwd=tmp_path, status=1)
    assert "gputape.Error: writing Parquet needs pyarrow: pip install pyarrow" in said.stderr
