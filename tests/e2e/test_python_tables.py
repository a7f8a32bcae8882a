"""Reading tapes in Python: as rows, in a notebook, through Arrow and as Parquet."""

import gc
import html.parser
import importlib
import sys

import duckdb
import pandas
import polars
import pyarrow
import pytest
from support.harness import BUILD, report
from support.tapes import Tape

HOSTILE = '</td><script>alert("$1$")</script>\x1b[2J'


@pytest.fixture(scope="module")
def gputape():
    sys.path.append(str(BUILD / "python"))
    return importlib.import_module("gputape")


def write(path, host="node", rank=None, count=3, name="gemm"):
    """Kernels of 100 ns under the scope "step", and then one of 7 ns named "relu"."""
    tape = Tape()
    main = tape.thread(tape.process(host=host, rank=rank))
    queue = tape.queue(tape.device(main.process))
    for time in range(0, 1000 * count, 1000):
        with main.scope("step", time, time + 900):
            launch = main.launch(time + 10, time + 20)
        main.operation(launch, tape.work(name), queue, time + 30, time + 130)
    time = 1000 * count
    main.operation(main.launch(time, time + 5), tape.work("relu"), queue, time + 10, time + 17)
    return tape.write(path)


def test_views_are_the_reports(gputape, tape):
    opened = gputape.open(write(tape))
    kernels = [(row["name"], row["count"], row["total_ns"]) for row in opened.view("kernels")]
    assert kernels == [("gemm", 3, 300), ("relu", 1, 7)]
    assert opened.report() == report(tape)
    assert opened.report("kernels", "health").keys() == {"kernels", "health", "notes"}
    assert opened.origin_unix_ns == 1_800_000_000 * 10**9
    for name in opened.views:
        assert pyarrow.table(opened.view(name)).to_pylist() == list(opened.view(name))
    for name in opened.tables:
        assert pyarrow.table(opened.table(name)).to_pylist() == list(opened.table(name))


def test_selection_applies_to_tables_and_reports(gputape, tape):
    opened = gputape.open(write(tape), from_ns=1000, to_ns=9000, match="gem+")
    assert [row["start_ns"] for row in opened.table("operations")] == [1030, 2030]
    assert [row["count"] for row in opened.report("kernels")["kernels"]] == [2]


def test_data_frames_and_sql_take_a_table_directly(gputape, tape):
    count = 70_000
    operations = gputape.open(write(tape, count=count)).table("operations")
    gc.collect()
    total = 100 * count + 7
    assert pyarrow.table(operations).to_batches()[1:], "the table must span batches"
    assert sum(row["duration_ns"] for row in operations) == total
    assert pandas.DataFrame.from_arrow(operations)["duration_ns"].sum() == total
    assert polars.DataFrame(operations)["duration_ns"].sum() == total
    assert duckdb.sql("SELECT sum(duration_ns), count(rank) FROM operations").fetchall() == [
        (total, 0)
    ]


class Page(html.parser.HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


def test_a_notebook_shows_names_as_text(gputape, tape):
    opened = gputape.open(write(tape, count=30, name=HOSTILE))
    kernels, operations = opened.view("kernels"), opened.table("operations")
    assert next(iter(kernels))["name"] == HOSTILE
    page = Page(operations._repr_html_())
    assert page.tags == {"table", "thead", "tbody", "tr", "th", "td", "p"}
    assert HOSTILE.partition("\x1b")[0] in page.text and "1.030 µs" in page.text
    for shown in (opened, kernels):
        page = Page(shown._repr_html_())
        assert page.tags == {"pre"} and "relu" in page.text
    assert "\x1b" not in repr(kernels) + repr(operations) + str(opened)
    assert repr(operations).splitlines()[26:] == ["…"]


def test_bad_input_is_named(gputape, tape, tmp_path):
    (tmp_path / "notes.txt").write_text("no tape")
    for path in ("missing.tape", "notes.txt"):
        with pytest.raises(gputape.Error, match=path):
            gputape.open(tmp_path / path)
    opened = gputape.open(write(tape))
    with pytest.raises(gputape.Error, match=r"no view 'kernel'; there are .*kernels"):
        opened.view("kernel")
    with pytest.raises(gputape.Error, match="--colour"):
        opened.report(colour="red")
    tape.unlink()
    with pytest.raises(gputape.Error, match=r"run\.tape"):
        list(opened.table("operations"))


def test_a_fleets_tapes_gather_in_parquet(gputape, tmp_path):
    fleet = tmp_path / "fleet"
    (tmp_path / "job").mkdir()
    write(tmp_path / "job" / "0.tape", "a", 0, count=1)
    write(tmp_path / "job" / "1.tape", "../b=c", 1, count=2)
    for tapes in (tmp_path / "job", write(tmp_path / "lone.tape", "a"), tmp_path / "job"):
        gputape.open(tapes).to_parquet(fleet)
    rows = duckdb.sql(f"""
        SELECT host, rank, sum(duration_ns), count(DISTINCT run)
        FROM read_parquet('{fleet}/operations/*/*/*.parquet', hive_partitioning = true)
        GROUP BY ALL ORDER BY ALL
    """).fetchall()
    assert rows == [("../b=c", 1, 207, 1), ("a", 0, 107, 1), ("a", None, 307, 1)]
    assert list((fleet / "operations" / "host=a" / "rank=0").glob("*.parquet"))
    assert not list(fleet.glob(".*"))


def test_a_failed_parquet_export_leaves_nothing(gputape, tape, tmp_path, monkeypatch):
    opened = gputape.open(write(tape))
    with pytest.raises(gputape.Error, match="no table 'nothing'"):
        opened.to_parquet(tmp_path / "fleet", "operations", "nothing")
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(gputape.Error, match="pip install pyarrow"):
        opened.to_parquet(tmp_path / "fleet")
    assert not list((tmp_path / "fleet").iterdir())
