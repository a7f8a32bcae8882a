"""What an export or a page may replace, and who can then read it."""

import contextlib
import gzip
import os
import sqlite3
import stat

import pytest
from support.harness import gputape
from support.python_programs import run_python
from support.samples import model_tape
from support.traces import as_json, torch_trace

FORMATS = ["html", "chrome", "perfetto", "sqlite", "csv", "pprof", "hatchet", "folded"]
TRACE = as_json(torch_trace()).encode()
OTHERS = {
    "trace.json": TRACE,
    "trace.json.gz": gzip.compress(TRACE),
    "events.json": b'\xef\xbb\xbf[\n{"ph": "X"}]',
    "trace.json.zst": b"\x28\xb5\x2f\xfd\x00\x38\x01\x00\x00",
    "system.pftrace": b"\n\x06\x08\x01\x10\x02\x18\x00",
    "kernel_trace.csv": b'"Kind","Kernel_Name","Start_Timestamp","End_Timestamp"\n',
    "results.duckdb": bytes(8) + b"DUCK" + bytes(100),
}


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def execute(path, statement):
    with contextlib.closing(sqlite3.connect(path)) as database:
        database.execute(statement)
        database.commit()


def assert_only_force_replaces(path, *command):
    before = path.read_bytes()
    refusal = gputape(*command, status=2).stderr
    assert str(path) in refusal and "--force" in refusal
    assert path.read_bytes() == before
    gputape(*command, "--force")
    assert path.read_bytes() != before


@pytest.mark.parametrize("name", [*OTHERS, "train.py"])
def test_a_page_whose_name_is_forgotten_replaces_nothing(tape, tmp_path, name):
    path = tmp_path / name
    path.write_bytes(OTHERS.get(name, b"import torch\n"))
    assert_only_force_replaces(path, "report", "--html", path, model_tape(tape))


@pytest.mark.parametrize("name", OTHERS)
def test_an_export_replaces_no_one_else_s_data(tape, tmp_path, name):
    path = tmp_path / name
    path.write_bytes(OTHERS[name])
    assert_only_force_replaces(path, "export", model_tape(tape), "--format", "chrome", "-o", path)


def test_a_packed_tape_is_a_tape(tape, tmp_path):
    path = tmp_path / "old.csv.gz"
    path.write_bytes(gzip.compress(model_tape(tape).read_bytes()))
    assert_only_force_replaces(path, "export", tape, "-o", path)


@pytest.mark.parametrize("began_as_ours", [False, True])
def test_a_database_with_another_s_table_stays(tape, tmp_path, began_as_ours):
    path = tmp_path / "results.db"
    command = ("export", model_tape(tape), "-o", path)
    if began_as_ours:
        gputape(*command)
    execute(path, "CREATE TABLE experiments (loss)")
    assert_only_force_replaces(path, *command)


@pytest.mark.parametrize("name", [*FORMATS, "chrome.gz"])
def test_an_earlier_export_and_an_empty_file_are_replaced(tape, tmp_path, name):
    path = tmp_path / f"out.{name}"
    path.touch()
    model_tape(tape)
    for _ in range(2):
        gputape("export", tape, "--format", name.removesuffix(".gz"), "-o", path)
    assert path.stat().st_size


@pytest.mark.parametrize(
    ("of_tape", "umask", "expected"),
    [(0o600, 0, 0o600), (0o640, 0o022, 0o640), (0o444, 0o022, 0o644), (0o644, 0o077, 0o600)],
)
def test_an_export_is_as_private_as_its_tape(tape, tmp_path, of_tape, umask, expected):
    model_tape(tape).chmod(of_tape)
    for name in FORMATS:
        command = ("export", tape, "--format", name, "-o", tmp_path / name)
        gputape(*command, preexec_fn=lambda: os.umask(umask))
    gputape("report", tape, "--html", tmp_path / "page", preexec_fn=lambda: os.umask(umask))
    program = "import gputape, sys; gputape.open(sys.argv[1]).to_parquet('set')"
    run_python(tmp_path, program, tape, preexec_fn=lambda: os.umask(umask))
    files = [*(tmp_path / name for name in [*FORMATS, "page"]), *tmp_path.rglob("*.parquet")]
    assert len(files) > len(FORMATS) + 1
    assert {mode(path) for path in files} == {expected}


def test_the_most_private_input_decides_whatever_the_file_was(tmp_path):
    tapes = [model_tape(tmp_path / f"{rank}.tape", rank=rank) for rank in (0, 1)]
    tapes[0].chmod(0o600)
    tapes[1].chmod(0o644)
    path = tmp_path / "out.csv"
    path.touch(0o644)
    gputape("export", *tapes, "-o", path)
    assert mode(path) == 0o600
