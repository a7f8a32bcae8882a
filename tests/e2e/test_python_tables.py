"""Reading tapes in Python: as rows, in a notebook, through Arrow and as reports."""

import gc
import html.parser
import importlib
import subprocess
import sys

import duckdb
import pandas
import polars
import pyarrow
import pytest
from support import harness
from support.harness import BUILD, need, report, run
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


def test_reports_are_the_commands_without_it(gputape, tape, monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")
    write(tape)
    tape.write_bytes(tape.read_bytes()[:-3])
    whole, kernels = (harness.gputape("report", tape, *more) for more in ([], ["--view=kernels"]))
    by_options = report(tape, "--view=tree,lines", "--by=stack", "--bottom-up", "--from=1us")
    monkeypatch.setattr(subprocess, "Popen", None)
    opened = gputape.open(tape)
    assert str(opened) == whole.stdout.partition("\nNext:")[0].rstrip()
    assert repr(opened.view("kernels")) == (kernels.stdout + kernels.stderr).rstrip()
    with pytest.warns(gputape.TapeWarning):
        assert opened.report("tree", "lines", by="stack", bottom_up=True, from_="1us") == by_options
    with pytest.raises(gputape.Error, match="incomplete"):
        opened.report(strict=True)


def python(code, *arguments, env=None, **options):
    env = {"PYTHONPATH": BUILD / "python", **(env or {})}
    return run(sys.executable, "-c", f"import gputape, sys\n{code}", *arguments, env=env, **options)


def test_a_pipe_gives_a_report(tape):
    code = "print(gputape.open('-').report()['health']['operations'])"
    with subprocess.Popen(["cat", write(tape)], stdout=subprocess.PIPE) as cat:
        assert python(code, stdin=cat.stdout).stdout == "4\n"


def test_a_report_ignores_the_programs_decimal_sign(tape, tmp_path):
    (tmp_path / "comma").write_text('LC_NUMERIC\ndecimal_point ","\ngrouping -1\nEND LC_NUMERIC\n')
    run(need("localedef"), "--force", "-i", "./comma", "./commas", cwd=tmp_path, status=None)
    code = """import locale
locale.setlocale(locale.LC_NUMERIC, "commas")
print(gputape.open(sys.argv[1]), locale.str(0.5))"""
    said = python(code, write(tape), env={"LOCPATH": tmp_path}).stdout
    shown = harness.gputape("report", tape).stdout.partition("\nNext:")[0]
    assert said == shown.rstrip() + " 0,5\n"


@pytest.mark.parametrize("call", ["tape.report()", "tape.warnings"])
def test_a_signal_ends_the_reading(tape, call):
    run(BUILD / "bench" / "training_tape", tape, 2_000_000)
    code = f"""import os, signal
def bytes_read(): return int(open("/proc/self/io").readline().split()[1])
tape = gputape.open(sys.argv[1])
signal.signal(signal.SIGALRM, signal.default_int_handler)
before = bytes_read()
try:
    signal.setitimer(signal.ITIMER_REAL, 0.001)
    {call}
except KeyboardInterrupt:
    print((bytes_read() - before) / os.path.getsize(sys.argv[1]))"""
    assert float(python(code, tape).stdout) < 0.9


def test_one_job_starts_no_thread(tape):
    run(BUILD / "bench" / "training_tape", tape, 50_000)
    code = """import os
rows = iter(gputape.open(sys.argv[1], jobs=int(sys.argv[2])).table("operations"))
print(next(rows)["id"], len(os.listdir("/proc/self/task")) > 1, 1 + sum(1 for _ in rows))"""
    assert python(code, tape, 1).stdout == "1 False 50000\n"
    assert python(code, tape, 3).stdout == "1 True 50000\n"
