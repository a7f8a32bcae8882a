"""The host profile in the report and the exports."""

import csv
import json
import re
import sys
from collections import Counter

import pytest
from support.harness import DEPS, gputape, need, record, report, run
from support.host_profile import STEPS, profiled_run
from support.perfetto import query
from support.simulation import MS, SECOND, Program, at
from support.stacks import WITH_KERNELS, script


@pytest.fixture(scope="module")
def profiled(tmp_path_factory):
    return profiled_run(tmp_path_factory.mktemp("host") / "run.tape")


def host(tape, *flags):
    return report(tape, "--view", "host", *flags)["host"]


def figures(row):
    keys = ("total_ns", "on_cpu_ns", "cpu_wait_ns", "gil_wait_ns", "blocked_ns", "gpu_idle_ns")
    return tuple(row[key] / STEPS / MS for key in keys)


def test_each_line_has_its_states_and_the_gpus_idle_time(profiled):
    rows = host(profiled)
    assert {(row["thread"], row["line"]): figures(row) for row in rows} == {
        ("main", at(1)): (100, 100, 0, 0, 0, 100),
        ("main", at(11)): (20, 0, 0, 0, 20, 0),
        ("main", at(12)): (14, 10, 4, 0, 0, 14),
        ("main", at(13)): (6, 0, 0, 6, 0, 6),
        ("hold", at(40)): (40, 40, 0, 0, 0, 20),
        ("unnamed", "/usr/lib/python3.12/threading.py:655"): (40, 0, 0, 0, 40, 20),
        ("worker", at(50)): (40, 40, 0, 0, 0, 20),
    }
    assert [row["total_ns"] for row in rows] == sorted(row["total_ns"] for row in rows)[::-1]
    (waiter,) = (row for row in rows if row["gil_wait_ns"])
    assert (waiter["gil_holder"], waiter["gil_holder_line"]) == ("hold", at(40))


def test_people_see_no_idle_helper_unless_they_ask_for_all(profiled):
    assert "Event.wait" not in gputape("report", profiled, "--view", "host").stdout
    assert "Event.wait" in gputape("report", profiled, "--view", "host", "--top", "all").stdout


def test_rows_that_tell_nothing_do_not_lead(tape):
    program = Program()
    pool = program.tape.thread(program.thread.process, tid=101, name="pool")
    program.profile(SECOND, None, thread=pool)
    program.profile(100 * MS, 1)
    text = gputape("report", program.write(tape), "--view", "host").stdout
    assert "pool" not in text and "train" in text
    assert "1.00 s of running has no stack" in text
    assert host(tape)[0]["thread"] == "pool"


def test_what_an_older_tape_does_not_know_is_null(tape):
    program = Program()
    program.kernel("gemm", MS, line=1)
    program.wait()
    program.pause(50 * MS, line=2)
    program.kernel("gemm", MS, line=1)
    (row,) = host(program.write(tape))
    assert (row["on_cpu_ns"], row["gpu_idle_ns"]) == (50 * MS, 50 * MS)
    assert (row["gil_wait_ns"], row["cpu_wait_ns"]) == (None, None)
    assert "older tape" in gputape("report", tape, "--view", "host").stdout


def test_a_slice_leaves_out_the_start_up_that_was_told_in_it(tape):
    program = Program()
    program.profile(500 * MS, 1, late=400 * MS)
    program.kernel("gemm", MS, line=2)
    program.profile(100 * MS, 3)
    assert [row["line"] for row in host(program.write(tape), "--from", "0.9s")] == [at(3)]


def test_a_real_programs_shares_are_those_that_it_measured(tape):
    body = """
        import time
        def a(): time.sleep(0.03)
        def b(): time.sleep(0.01)
        spent = {a: 0, b: 0}
        for function in [a, b] * 40:
            launch("fast", 0)
            began = time.perf_counter()
            function()
            spent[function] += time.perf_counter() - began
        print(spent[a], spent[b])
    """
    printed = record(tape, sys.executable, script(tape.parent, body), env=WITH_KERNELS).stdout
    rows = {row["function"]: row for row in host(tape) if row["thread"] == "main"}
    for name, seconds in zip("ab", printed.split(), strict=True):
        assert rows[name]["total_ns"] / SECOND == pytest.approx(float(seconds), abs=0.2)
        assert rows[name]["gpu_idle_ns"] > 0.8 * rows[name]["total_ns"]


def test_folded_stacks_end_in_the_state(profiled):
    text = gputape("export", profiled, "--by", "host", "--format", "folded", "-o", "-").stdout
    folded = dict(line.rsplit(" ", 1) for line in text.splitlines())
    assert folded[f"main;train ({at(12)});(waiting for a processor)"] == str(STEPS * 4 * MS)
    assert sum(map(int, folded.values())) == SECOND + 4 * STEPS * 40 * MS


@pytest.mark.parametrize(("kind", "ms"), [("wall", 400), ("cpu", 100), ("gil_wait", 60)])
def test_pprof_has_a_value_for_each_state(profiled, tmp_path, kind, ms):
    path = tmp_path / "host.pb"
    for _ in range(2):  # an earlier export is replaced
        gputape("export", profiled, "--by", "host", "-o", path)
    go = need(DEPS / "export" / "bin" / "go")
    settings = {"GOTOOLCHAIN": "local", "GOCACHE": DEPS / "export" / "go-cache", "CGO_ENABLED": 0}
    options = ["-top", "-unit=ms", f"-sample_index={kind}"]
    top = run(go, "tool", "pprof", *options, path, env=settings, timeout=900).stdout
    assert re.search(rf"^ *{ms}ms .* train$", top, re.M), top


@pytest.mark.parametrize("name", ["run.pftrace", "run.json"])
def test_a_viewer_shows_each_threads_stacks_over_time(profiled, tmp_path, name):
    gputape("export", profiled, "-o", tmp_path / name)
    sql = """SELECT s.name, IFNULL(p.name, ''), SUM(s.dur) FROM slice s
        LEFT JOIN slice p ON s.parent_id = p.id WHERE s.category = 'sample' GROUP BY 1, 2"""
    rows = query(tmp_path / name, slices=sql)["slices"]
    assert {(name, parent): round(ns / MS) for name, parent, ns in rows} == {
        ("<module>", ""): 1000,
        ("train", ""): 400,
        ("(blocked)", "train"): 200,
        ("(waiting for a processor)", "train"): 40,
        ("(waiting for the GIL)", "train"): 60,
        ("hold", ""): 400,
        ("load", ""): 400,
        ("Thread.run", ""): 400,
        ("Event.wait", "Thread.run"): 400,
        ("(blocked)", "Event.wait"): 400,
    }


def test_the_table_has_a_row_for_each_sample(profiled):
    text = gputape("export", profiled, "--format", "csv", "--table", "host_samples", "-o", "-")
    rows = list(csv.DictReader(text.stdout.splitlines()))
    totals = Counter()
    for row in rows:
        totals[row["tid"]] += int(row["duration_ns"])
    assert totals == {"7": 1400 * MS, "8": 400 * MS, "9": 400 * MS, "20": 400 * MS}
    assert min(int(row["start_ns"]) for row in rows) == 0
    waiting = [row for row in rows if row["state"] == "gil_wait"]
    assert sum(int(row["gil_wait_ns"]) for row in waiting) == STEPS * 6 * MS
    assert {(row["gil_holder_tid"], row["gil_holder_stack"]) for row in waiting} == {
        ("8", f"hold ({at(40)})")
    }


def test_a_tape_that_is_written_again_has_the_same_profile(profiled, tape):
    gputape("export", profiled, "-o", tape)
    assert json.dumps(host(tape)) == json.dumps(host(profiled))
