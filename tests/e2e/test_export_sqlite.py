"""A database far larger than SQLite's cache and than our sheets, written from several threads."""

import csv
import resource
import sqlite3

import pytest
from support.harness import BUILD, gputape, report, run
from support.samples import export


@pytest.fixture(scope="module")
def long_tape(tmp_path_factory):
    tape = tmp_path_factory.mktemp("long") / "run.tape"
    run(BUILD / "bench" / "training_tape", tape, 60_000)
    return tape


@pytest.mark.parametrize("jobs", [1, 4])
def test_a_long_tape_is_whole_and_sound(long_tape, tmp_path, jobs):
    database = sqlite3.connect(export(long_tape, tmp_path / "run.db", "--jobs", jobs))
    assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    totals = """SELECT operations.name, SUM(operations.duration_ns)
                FROM operations JOIN calls USING (launch_id, stack, scope)
                WHERE operations.kind = 'kernel' GROUP BY operations.name"""
    expected = {row["name"]: row["total_ns"] for row in report(long_tape)["kernels"]}
    assert dict(database.execute(totals)) == expected
    with export(long_tape, tmp_path / "run.csv").open(newline="") as file:
        _, *rows = csv.reader(file)
    found = database.execute("SELECT * FROM operations")
    as_text = [["" if cell is None else str(cell) for cell in row] for row in found]
    assert as_text == sorted(rows, key=lambda row: int(row[0]))


@pytest.mark.parametrize("share", [0.5, 0.999])
def test_a_disk_that_fills_late_is_named_and_leaves_nothing(long_tape, tmp_path, share):
    limit = int(export(long_tape, tmp_path / "whole.db").stat().st_size * share)
    failed = gputape(
        *("export", long_tape, "-o", tmp_path / "run.db"),
        status=2,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
    )
    assert "cannot write the database: File too large" in failed.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["whole.db"]
