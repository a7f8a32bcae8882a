"""The idle and advice views, on simulated programs whose every gap is known."""

import random

import pytest
from support.harness import gputape, report
from support.simulation import (
    AUTOTUNE,
    DEVICE,
    GARBAGE_COLLECTION,
    LATENCY_NS,
    LAUNCH_NS,
    MS,
    PAGEABLE,
    PINNED,
    QUEUE_WAIT,
    SCRIPT,
    SECOND,
    US,
    Program,
    at,
)

SERVER = [("main", SCRIPT, 5), ("select", "/usr/lib/python3.12/selectors.py", 9)]
LOADER = [SERVER[0], ("get", "/v/site-packages/torch/utils/data/dataloader.py", 7), SERVER[1]]


def looped(tape, body, steps=40, before=None):
    program = Program()
    if before:
        before(program)
    for _ in range(steps):
        with program.scope("step"):
            body(program)
    return report(program.write(tape))


def advised(result):
    return [(finding["kind"], finding["line"]) for finding in result["advice"]]


def in_scope(program):
    with program.scope("prepare"):
        program.pause(9 * MS)


def drained(program):
    program.wait(line=5)
    program.pause(300 * US)


@pytest.mark.parametrize(
    ("between", "cause", "line", "scope"),
    [
        (lambda p: p.pause(9 * MS), "no_launch", 2, "step"),
        (lambda p: p.pause(9 * MS, line=5), "no_launch", 5, "step"),
        (in_scope, "no_launch", 2, "step/prepare"),
        (drained, "host_wait", 5, "step"),
        (lambda p: (p.wait(line=4), p.pause(9 * MS, line=5)), "no_launch", 5, "step"),
        (lambda p: p.call("compile", 9 * MS, line=5), "compilation", 5, "step"),
        (lambda p: p.call("allocate", 9 * MS, line=5), "allocation", 5, "step"),
        (lambda p: p.call("free", MS + 20 * US, line=5), "allocation", 5, "step"),
        (lambda p: p.call(GARBAGE_COLLECTION, 9 * MS, line=5), "garbage_collection", 5, "step"),
        (lambda p: p.call("communicate", 9 * MS, line=5), "communication", 5, "step"),
        (lambda p: p.pause(9 * MS, line=SERVER, running=False), "no_requests", 5, "step"),
        (lambda p: p.pause(2 * SECOND), "no_launch", 2, "step"),
        (lambda p: p.pause(2 * SECOND, line=LOADER, running=False), "no_launch", 5, "step"),
        (lambda p: p.pause(2 * SECOND, line=5), "no_launch", 5, "step"),
    ],
)
def test_a_gap_s_main_cause_and_line(tape, between, cause, line, scope):
    def body(program):
        program.kernel("first", MS, line=1)
        between(program)
        program.kernel("second", US, line=2)

    result = looped(tape, body, steps=10)
    longest = result["idle"][0]
    assert (longest["cause"], longest["line"], longest["scope"]) == (cause, at(line), scope)
    assert sum(row["total_ns"] for row in result["idle"]) == result["devices"][0]["idle_ns"]


def test_gaps_between_queued_work(tape):
    program = Program()
    program.kernel("k", MS, line=1)
    program.kernel("k", MS, line=2, delay=3 * US)
    program.call(QUEUE_WAIT, US, queue=program.queue)
    program.kernel("k", MS, line=3, delay=700 * US)
    program.kernel("k", MS, line=4, delay=2 * US)
    program.thread.emit("gap", reason="paused", time=program.free + US)
    program.pause(SECOND)
    program.thread.emit("gap", reason="paused", time=program.now, closes=1)
    program.kernel("k", MS, line=5)
    program.operate(0, program.tape.work("k"), MS, delay=US)
    rows = [(r["cause"], r["line"], r["total_ns"]) for r in report(program.write(tape))["idle"]]
    assert rows[0][:2] == ("not_recorded", None)
    assert rows[1:] == [
        ("queue_wait", at(3), 700 * US),
        ("launch_latency", at(2), 3 * US),
        ("launch_latency", at(4), 2 * US),
        ("unknown", None, US),
    ]


def test_launches_inside_a_compilation_leave_its_gaps_to_it(tape, tmp_path):
    program = Program()
    thread = program.thread
    thread.emit("call_begin", name="compile", kind=4, depth=1, time=program.now, api=9)
    for launch in range(1001, 1020):
        program.pause(9 * MS)
        thread.emit("call_begin", name="launch", launch=launch, depth=2, time=program.now, api=1)
        thread.emit("call_end", depth=2, time=program.now, operations=1)
        program.operate(launch, program.tape.work("trial"), US)
    thread.emit("call_end", depth=1, time=program.now)
    result = report(program.write(tape))
    assert ([row["cause"] for row in result["idle"]], result["advice"]) == (["compilation"], [])
    gputape("export", tape, "-o", tmp_path / "copy.tape")
    assert report(tmp_path / "copy.tape")["idle"] == result["idle"]


def test_another_thread_s_wait_is_not_blamed(tape):
    program = Program()
    watcher = program.tape.thread(program.thread.process, tid=2)
    program.kernel("k", MS, line=1)
    watcher.call("sync", "wait", program.now, program.free + US)
    program.pause(MS + 100 * US)
    program.kernel("k", MS, line=2)
    (row,) = report(program.write(tape))["idle"]
    assert (row["cause"], row["total_ns"]) == ("no_launch", 100 * US + LAUNCH_NS - LATENCY_NS + US)


def test_causes_add_up_on_any_tape(tape):
    chance, first = random.Random(5), Program()
    programs = [first, Program(first.tape, pid=2), Program(first.tape, host="other")]
    for _ in range(3000):
        program, length = chance.choice(programs), int(10 ** chance.uniform(2, 7))
        with program.scope(f"part {chance.randrange(3000)}"):
            if chance.random() < 0.6:
                program.kernel(f"k{chance.randrange(9)}", length, chance.randrange(1, 9))
            else:
                program.call(chance.randrange(1, 9), length, line=chance.randrange(1, 9))
    result = report(first.write(tape))
    totals = [row["total_ns"] for row in result["idle"]]
    assert sum(totals) == sum(device["idle_ns"] for device in result["devices"])
    assert totals == sorted(totals, reverse=True) and len(result["advice"]) <= 5


def starved(program, mended):
    program.pause(MS if mended else 9 * MS, line=9, function="load_batch", running=False)
    program.kernel("model", 2 * MS, line=1)


def wait_in_loop(program, mended):
    program.kernel("model", 300 * US, line=1)
    if not mended:
        program.copy(DEVICE, PAGEABLE, 4, 2 * US, line=9)
        program.wait(line=9)
    program.pause(60 * US)


def launch_bound(program, mended):
    if mended:
        program.replay([("tiny", 2 * US)] * 20, line=9)
    for _ in range(0 if mended else 20):
        program.pause(6 * US)
        program.kernel("tiny", 2 * US, line=9)


def pageable_copies(program, mended):
    program.copy(PINNED if mended else PAGEABLE, DEVICE, 10**7, MS, line=9)
    if not mended:
        program.wait(line=9)
    program.kernel("model", 2 * MS, line=1)


def tiny_copies(program, mended):
    for _ in range(1 if mended else 30):
        program.copy(PINNED, DEVICE, 3000 if mended else 100, 2 * US, line=9)
        program.pause(5 * US)
    program.kernel("model", 200 * US, line=1)


def stalled_by(kind):
    def body(program, mended):
        if not mended:
            program.call(kind, 3 * MS, line=9)
        program.kernel("model", MS, line=1)

    return body


def communication(program, mended):
    program.kernel("model", 2 * MS, line=1)
    start = program.free - (MS if mended else 0)
    work, side = program.tape.work("ncclDevKernel_AllReduce"), program.tape.queue(program.device, 2)
    program.thread.operation(program.launch(line=9), work, side, start, start + MS)
    program.free = start + MS


PLANTED = {
    "starved": starved,
    "wait_in_loop": wait_in_loop,
    "launch_bound": launch_bound,
    "pageable_copies": pageable_copies,
    "tiny_copies": tiny_copies,
    "allocation": stalled_by("allocate"),
    "compilation": stalled_by("compile"),
    "garbage_collection": stalled_by(GARBAGE_COLLECTION),
    "communication": communication,
}


@pytest.mark.parametrize("kind", PLANTED)
def test_a_planted_fault_comes_first_and_its_mended_form_gets_no_advice(tape, kind):
    result = looped(tape, lambda program: PLANTED[kind](program, False))
    assert advised(result)[0] == (kind, at(9))
    assert "statement_9()" in gputape("report", tape).stdout.split("Advice")[1]
    mended = looped(tape.with_name("mended"), lambda program: PLANTED[kind](program, True))
    assert advised(mended) == []


def test_a_finding_s_cost_leaves_out_tracing_s_own_cost(tape):
    def measured(program):
        program.set("cost.cuda.launch", f"{3 * US} 0")

    (finding,) = looped(tape, lambda program: starved(program, False), 11, measured)["advice"]
    assert finding["count"] == 10
    assert finding["at_stake_ns"] == 10 * (7 * MS + LAUNCH_NS - 3 * US)
    assert "not running" in finding["evidence"]
    explained_by_tracing = looped(tape.with_name("b"), lambda p: p.kernel("k", 2 * US), steps=500)
    assert explained_by_tracing["devices"][0]["busy_share"] < 0.6
    assert advised(explained_by_tracing) == []


@pytest.mark.parametrize(("launch_us", "cost_us"), [(4, 4), (60, 60), (500, 90)])
def test_tracing_s_cost_in_a_graph_s_launch_is_bounded_by_the_call_and_the_nodes(
    tape, launch_us, cost_us
):
    def measured(program):
        program.set("cost.cuda.replay_node", "900 0")

    def body(program):
        program.replay([("k", 5 * US)] * 100, line=1, takes=launch_us * US)
        program.wait(line=2)

    idle = looped(tape, body, 11, measured)["idle"]
    assert sum(row["total_ns"] for row in idle if row["cause"] == "tracing") == 10 * cost_us * US


def test_a_gap_during_a_graph_s_launch_is_the_replay_s_and_not_a_node_s(tape):
    program = Program()
    program.capture(1, line=1)
    program.kernel("seed", 10 * US, line=2)
    program.replay([("k", US)], line=3, takes=200 * US)
    idle = report(program.write(tape))["idle"]
    assert [row["line"] for row in idle if row["cause"] != "tracing"] == [at(3)]


def test_a_compiler_on_the_host_is_charged_to_its_own_line(tape):
    program = Program()
    program.kernel("first", US, line=1)
    program.pause(SECOND, line=2)
    program.call("compile", MS, line=3)
    program.kernel("second", US, line=3)
    rows = [(row["cause"], row["line"]) for row in report(program.write(tape))["idle"]]
    assert rows == [("compilation", at(2)), ("compilation", at(3))]


def test_findings_are_the_five_that_would_gain_most(tape):
    def body(program):
        for kind in ("allocate", "compile", GARBAGE_COLLECTION, "communicate"):
            stalled_by(kind)(program, False)
        program.pause(5 * MS, line=8)
        pageable_copies(program, False)
        program.wait(line=7)

    gains = [finding["saves_total_ns"] for finding in looped(tape, body)["advice"]]
    assert len(gains) == 5 and gains == sorted(gains, reverse=True)


def test_start_up_is_never_advised_on(tape):
    def load_model(program):
        for _ in range(100):
            program.pause(20 * MS, line=20)
            program.call("allocate", 5 * MS, line=21)
            program.copy(PAGEABLE, DEVICE, 10**8, 10 * MS, line=22)
            program.kernel("initialise", 5 * US, line=23)

    def body(program):
        for line in range(1, 11):
            program.kernel("model", 100 * US, line=line)

    result = looped(tape, body, steps=100, before=load_model)
    assert advised(result) == []
    assert sum(row["startup_ns"] for row in result["idle"]) > SECOND
    assert all(row["startup_ns"] == row["total_ns"] for row in result["idle"][:2])


def tune(program):
    with program.scope("tune", AUTOTUNE):
        for _ in range(5):
            launch_bound(program, False)


def test_no_requests_and_the_first_autotuning_are_never_advised_on(tape):
    def body(program):
        program.pause(50 * MS, line=SERVER, running=False)
        program.kernel("model", MS, line=1)

    assert advised(looped(tape, body, before=tune)) == []
    assert "no requests" in gputape("report", tape, "--view", "advice").stdout


def test_autotuning_in_every_step_is_a_finding(tape):
    def body(program):
        tune(program)
        program.kernel("model", MS, line=1)
        program.wait(line=2)

    (finding,) = looped(tape, body)["advice"]
    assert (finding["kind"], finding["line"]) == ("compilation", at(9))
    assert "autotuner" in finding["remedy"]


def test_communication_is_found_in_two_steps_though_no_place_repeats(tape):
    def body(program):
        for line in range(10, 15):
            program.kernel("model", 2 * MS, line=1)
            program.kernel("ncclDevKernel_AllReduce", MS * (2 if line == 12 else 1), line=line)

    assert advised(looped(tape, body, steps=2)) == [("communication", at(12))]


def test_what_a_range_left_out_is_not_advised_on(tape):
    def body(program):
        program.pause(9 * MS)
        with program.scope("measure"):
            program.kernel("sum", MS, line=1)
            program.kernel("sum", MS, line=2)
            program.wait(line=3)

    result = looped(
        tape, body, before=lambda p: p.tape.emit("property", key="range", value="measure")
    )
    assert ([row["cause"] for row in result["idle"]], advised(result)) == (["not_recorded"], [])
