"""The steps view, on simulated programs."""

import contextlib

import pytest
from support.harness import gputape, report
from support.simulation import MS, OPTIMISER, SECOND, US, Program, at

ACCEPTING = [("main", "/home/me/train.py", 9), ("accept", "/usr/lib/python3.12/socket.py", 295)]


def steps(tape, *flags):
    return report(tape, "--view", "steps", *flags)["steps"]


def layers(program, count=4, **work):
    program.kernel("embed", 200 * US, line=1, **work)
    for _ in range(count):
        program.kernel("layer", 200 * US, line=2, **work)


def by_scope(program, step):
    scope = program.scope
    with scope("train"), scope(f"epoch {step // 10}"), scope(f"step {step}"):
        layers(program)


def by_phases(program, _):
    with program.scope("forward"):
        layers(program, 1)
    with program.scope("backward"):
        program.kernel("gradient", 600 * US, line=3)


def by_optimiser(program, _):
    layers(program, 3)
    with program.scope("Adam", OPTIMISER):
        program.kernel("update", 200 * US, line=3)


def by_frame(program, _):
    layers(program)
    program.pause(US)
    program.thread.emit("present", time=program.now)
    program.pause(US)


@pytest.mark.parametrize(
    ("body", "source"),
    [
        (by_scope, "scope"),
        (by_phases, "scope"),
        (by_optimiser, "optimiser"),
        (by_frame, "frame"),
        (lambda program, _: layers(program), "loop"),
        (lambda program, _: program.replay([("same", 200 * US)] * 5), "sequence"),
    ],
)
def test_where_steps_come_from(tape, body, source):
    program = Program()
    for step in range(30):
        body(program, step)
    steady, warm_up = steps(program.write(tape))
    assert (steady["source"], steady["count"], steady["median_ns"]) == (source, 29, MS)
    assert (warm_up["warm_up"], warm_up["count"]) == (True, 1)


def test_another_thread_s_work_does_not_split_the_optimiser_s_step(tape):
    program = Program()
    loader = program.tape.thread(program.thread.process, tid=2)
    for _ in range(5):
        with program.scope("Adam", OPTIMISER):
            for _ in range(3):
                program.kernel("update", MS)
                program.operate(
                    loader.launch(program.now - 1, program.now), program.tape.work("load"), US
                )
    assert [row["count"] for row in steps(program.write(tape))] == [4, 1]


def test_a_long_sequence_is_followed_past_what_is_held(tape):
    program = Program()
    embed, layer = program.tape.work("embed"), program.tape.work("layer")
    for _ in range(140):
        launch = program.launch(operations=500)
        for work in [embed] + [layer] * 499:
            program.operate(launch, work, US)
    assert [(row["count"], row["operations"]) for row in steps(program.write(tape))] == [
        (139, 500),
        (1, 500),
    ]


def test_like_meets_like_and_step_chooses(tape):
    program = Program()
    for step in range(40):
        with program.scope("step"), program.scope("part"):
            if step % 4:
                program.replay([("decode", 100 * US)] * 3)
            else:
                layers(program, 9)
    prefill, decode, _ = steps(program.write(tape))
    assert (prefill["count"], prefill["median_ns"], prefill["eager_launches"]) == (9, 2 * MS, 10)
    assert (decode["count"], decode["median_ns"], decode["graph_launches"]) == (29, 300 * US, 1)
    assert {row["name"] for row in steps(tape, "--step", "part")} == {"part"}
    assert "named 'nope' launched" in gputape("report", tape, "--step", "nope").stdout


@pytest.mark.parametrize(
    ("oddity", "cause", "operation"),
    [
        (lambda p: p.kernel("checkpoint", 30 * MS, line=9), "busy", "checkpoint"),
        (lambda p: p.pause(30 * MS, line=9), "no_launch", None),
        (lambda p: p.call("compile", 30 * MS, line=9), "compilation", None),
    ],
)
def test_what_differed_in_the_slowest(tape, oddity, cause, operation):
    program = Program()
    for step in range(1, 201):
        with program.scope(f"step {step}"):
            if step == 57:
                oddity(program)
            layers(program)
            program.wait()
    steady, _ = steps(program.write(tape))
    slowest = steady["slowest"]
    assert (steady["count"], slowest["number"], slowest["name"]) == (199, 57, "step 57")
    assert (slowest["cause"], slowest["operation"], slowest["line"]) == (cause, operation, at(9))
    assert slowest["excess_ns"] == pytest.approx(30 * MS, rel=0.01)
    assert steady["p99_ns"] < 1.1 * MS
    idle = sum(part["mean_ns"] for part in steady["idle"])
    assert steady["busy_ns"] + idle == pytest.approx(steady["mean_ns"], abs=2)


@pytest.mark.parametrize("marked", [True, False])
def test_time_with_no_requests_is_in_no_step(tape, marked):
    program = Program()
    for _ in range(10):
        program.pause(3 * SECOND, line=ACCEPTING, running=False)
        with program.scope("request") if marked else contextlib.nullcontext():
            layers(program)
    assert steps(program.write(tape))[0]["max_ns"] == pytest.approx(MS, abs=30 * US)


@pytest.mark.parametrize(
    ("line", "function", "longest_ms"), [(ACCEPTING, "", 1), (9, "serve", 13), (9, "load", 13)]
)
def test_a_worker_s_wait_for_its_turn_is_no_step_only_in_a_server(tape, line, function, longest_ms):
    first = Program(uuid="shared", pid=1)
    workers = first, Program(first.tape, uuid="shared", pid=2)
    for turn in range(8):
        worker, other = workers[turn % 2], workers[1 - turn % 2]
        worker.pause(other.now - worker.now, line=line, function=function, running=False)
        for _ in range(12):
            with worker.scope("step"):
                layers(worker)
                worker.wait()
    row = steps(first.write(tape))[0]
    assert round(row["max_ns"] / MS) == longest_ms
    assert (row["slowest"]["cause"] == "no_launch") == (longest_ms > 1)
