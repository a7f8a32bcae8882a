"""How a gap is shared out among lines and threads, on simulated programs."""

import json

import pytest
from support.harness import report
from support.simulation import KNOWS_GIL, KNOWS_QUEUE, MS, PROFILED, SCRIPT, US, Program, at

TORCH = "/v/site-packages/torch"
ENGINE = [("train", SCRIPT, 8), ("_engine_run_backward", f"{TORCH}/autograd/graph.py", 800)]


def looped(tape, body, steps=20):
    program = Program()
    for _ in range(steps):
        body(program)
    result = report(program.write(tape))
    assert sum(row["total_ns"] for row in result["idle"]) == result["devices"][0]["idle_ns"]
    return result["idle"]


def by_line(rows, cause="no_launch"):
    return {row["line"]: row["total_ns"] for row in rows if row["cause"] == cause}


def work(program):
    program.kernel("model", 100 * US, line=1)
    program.wait(line=2)


def test_lines_and_calls_each_get_their_time(tape):
    def body(program):
        work(program)
        program.profile(12 * MS, 3, state="blocked")
        program.call("allocate", 4 * MS, line=4)
        program.profile(10 * MS, 5)
        program.profile(8 * MS, 6, state="queued")

    rows = looped(tape, body)
    expected = {at(3): 12 * MS, at(5): 10 * MS, at(6): 8 * MS}
    assert by_line(rows) == pytest.approx({k: 19 * v for k, v in expected.items()}, rel=0.001)
    assert by_line(rows, "allocation") == {at(4): 19 * 4 * MS}
    states = [(row["host_running_share"], row["host_queued_share"]) for row in rows[:3]]
    assert states == [(0, 0), (1, 0), (0, 1)]


def test_samples_inside_a_call_are_not_counted_twice(tape):
    def body(program):
        work(program)
        program.profile(10 * MS, 3)
        start = program.now
        program.profile(30 * MS, 4)
        program.thread.call("build", "compile", start, program.now + 1, program.stack(4))
        program.pause(1)

    rows = looped(tape, body)
    assert by_line(rows) == pytest.approx({at(3): 19 * 10 * MS}, rel=0.001)
    assert by_line(rows, "compilation") == pytest.approx({at(4): 19 * 30 * MS}, rel=0.001)


def test_gaps_between_two_looks_are_shared_like_those_that_have_one(tape):
    """Line 3 takes 600 us of each step and line 4 takes 300 us; a look comes every 7.01 ms."""
    look, last = 7010 * US, 0

    def spend(program, duration, line):
        nonlocal last
        last = last or program.now
        program.now += duration
        while last + look <= program.now:
            last += look
            fields = {"period_ns": look, "cpu_ns": look, "stack": program.stack(line)}
            flags = PROFILED | KNOWS_QUEUE | KNOWS_GIL
            time = max(last, program.now - duration + 1)
            program.thread.emit(
                "host_sample", time=time, thread=program.thread.id, flags=flags, **fields
            )

    def body(program):
        program.kernel("model", US, line=1)
        spend(program, 600 * US, 3)
        spend(program, 300 * US, 4)

    spent = by_line(looped(tape, body, steps=3000))
    assert spent[at(3)] / spent[at(4)] == pytest.approx(2, rel=0.15)
    assert spent[at(1)] < sum(spent.values()) / 100


def test_autograd_s_thread_is_itself_and_its_caller_fills_the_time_before(tape):
    program = Program()
    main, engine = program.thread, program.tape.thread(program.thread.process, tid=2)
    for _ in range(20):
        program.kernel("forward", US, line=1)
        program.profile(6 * MS, None, state="blocked", thread=engine)
        program.profile(6 * MS, 3)
        program.profile(20 * MS, ENGINE, state="blocked", thread=main, tick=20 * MS)
        program.now -= 20 * MS
        program.thread = engine
        program.profile(20 * MS, 12, function="backward")
        program.kernel("backward", US, line=8)
        program.thread = main
    rows = report(program.write(tape))["idle"]
    assert [(row["line"], row["host_running_share"]) for row in rows[:2]] == [
        (at(12), 1),
        (at(3), 1),
    ]
    assert rows[0]["total_ns"] / rows[1]["total_ns"] == pytest.approx(20 / 6, rel=0.01)


def test_a_row_has_both_lines_and_the_wait_for_the_gil(tape):
    inner = [("train", SCRIPT, 3), ("encode", "/v/site-packages/words/fast.py", 70)]

    def body(program):
        work(program)
        program.profile(10 * MS, inner, state="gil")

    row = looped(tape, body)[0]
    assert (row["line"], row["inner_line"]) == (at(3), "/v/site-packages/words/fast.py:70")
    assert (row["host_gil_share"], row["host_running_share"]) == (1, 0)


def test_an_older_tape_does_not_know_those_waits(tape):
    def body(program):
        work(program)
        program.pause(10 * MS, line=3, running=False)

    row = looped(tape, body)[0]
    assert (row["host_running_share"], row["host_queued_share"], row["host_gil_share"]) == (
        0,
        None,
        None,
    )


def test_time_between_another_profiler_s_windows_is_not_recorded(tmp_path):
    for window in range(4):
        events = []
        for n in range(1, 21):
            start = {"ph": "X", "ts": 1e9 + window * 600_000 + n * 100, "args": {"correlation": n}}
            events.append(
                start
                | {"cat": "cuda_runtime", "name": "cudaLaunchKernel", "dur": 4, "pid": 7, "tid": 7}
            )
            kernel = {"cat": "kernel", "name": "k", "dur": 100, "pid": 0, "tid": 3}
            events.append(start | kernel | {"args": {"correlation": n, "device": 0, "stream": 3}})
        trace = {"schemaVersion": 1, "distributedInfo": {"rank": 0}, "traceEvents": events}
        (tmp_path / f"worker.{window}.pt.trace.json").write_text(json.dumps(trace))
    result = report(tmp_path)
    (device,) = result["devices"]
    assert (device["idle_ns"], device["unrecorded_ns"]) == (0, 3 * 598 * MS)
    assert ([row["cause"] for row in result["idle"]], result["advice"]) == (["not_recorded"], [])
