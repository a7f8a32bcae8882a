"""The time view: on simulated programs whose every phase is known, and on real ones."""

import json
import random
import sys
import time

import pytest
from support.harness import DEPS, gputape, need, record, report
from support.python_programs import IMPORTS, PROGRAMS
from support.simulation import MODULE, MS, SECOND, US, Program
from support.training import backward, forward, in_package, line, train_step, update

IMPORTING = [*line(1), ("_find_and_load", "<frozen importlib._bootstrap>", 1360)]
LOADING = [
    *line(9),
    in_package("torch/utils/data/dataloader.py", "_BaseDataLoaderIter.__next__", 7),
]
SAVING = [*line(14), in_package("torch/serialization.py", "save", 900)]


def phases(tape, *flags):
    return {row["phase"]: row for row in report(tape, "--view", "time", *flags)["time"]}


def totals(tape, *flags):
    return {phase: row["total_ns"] for phase, row in phases(tape, *flags).items()}


def end(program, after=0):
    program.now = max(program.now, program.free) + after
    program.thread.emit("process_end", time=program.now)


def test_each_phase_has_its_time(tape):
    program = Program()
    program.started(SECOND)
    program.profile(700 * MS, IMPORTING, late=300 * MS)
    program.profile(300 * MS, line(2), late=0)
    program.call("compile", 2 * SECOND, line(3))
    for step in range(1, 21):
        program.profile(4 * MS, LOADING)
        train_step(program)
        program.wait(line(13))
        if step % 10 == 0:
            program.profile(500 * MS, SAVING, state="blocked")
    program.profile(200 * MS, line(20))
    end(program)
    found = phases(program.write(tape))
    expected_ms = {
        "import": 700,
        "startup": 300,
        "compilation": 2000,
        "data": 80,
        "forward": 20,
        "backward": 6,
        "optimizer": 4,
        "checkpoint": 1000,
        "shutdown": 200,
    }
    assert {name: round(found[name]["total_ns"] / MS) for name in expected_ms} == expected_ms
    assert sum(row["total_ns"] for row in found.values()) == program.now
    counts = {"data": 20, "forward": 20, "backward": 20, "checkpoint": 2, "compilation": 1}
    assert {name: found[name]["count"] for name in counts} == counts
    assert (found["backward"]["busy_share"], found["data"]["busy_share"]) == (1, 0)
    steps = report(tape, "--view", "steps")["steps"]
    assert max(row["max_ns"] for row in steps) < 6 * MS, "a checkpoint is in no step"


def test_loading_that_the_gpu_does_not_wait_for_takes_no_time(tape):
    program = Program()
    for _ in range(20):
        train_step(program)
        program.profile(MS, LOADING)
    assert "data" not in phases(program.write(tape))


@pytest.mark.parametrize("seen", ["before the gap", "late", "on another thread"])
def test_a_save_is_known_though_no_sample_of_its_launcher_came_in_the_gap(tape, seen):
    program = Program(pid=1)
    main = program.thread = program.tape.thread(program.thread.process, tid=1)
    helper = program.tape.thread(main.process, tid=2)
    program.profile(MS, line(1))
    for _ in range(6):
        for _ in range(5):
            program.kernel("step", 10 * MS, line=line(10))
        if seen == "on another thread":
            program.profile(150 * MS, SAVING, state="blocked")
            program.operate(helper.launch(program.now, program.now + 1), program.tape.work("c"), US)
        elif seen == "before the gap":
            program.profile(30 * MS, SAVING, state="blocked")
            program.pause(120 * MS)
        else:
            program.pause(150 * MS)
        program.kernel("step", 10 * MS, line=line(10))
        program.wait(line(11))
        if seen == "late":
            program.profile(140 * MS, SAVING, state="blocked", late=11 * MS)
    found = phases(program.write(tape))["checkpoint"]
    assert (found["count"], found["total_ns"]) == (6, pytest.approx(600 * MS, rel=0.02))


def test_what_jax_fuses_has_no_phase_of_its_own(tape):
    program = Program()
    for _ in range(5):
        with program.scope("jit(step)"), program.scope("Dense_0", MODULE):
            program.kernel("fusion", MS, line=line(10))
    assert "forward" not in phases(program.write(tape))


def test_gaps_that_are_shorter_than_the_time_between_samples_keep_their_phase(tape):
    chance, program = random.Random(0), Program()
    for _ in range(400):
        if chance.random() < 0.2:
            program.now += 500 * US
            fields = {"period_ns": 10 * MS, "cpu_ns": 10 * MS, "thread": program.thread.id}
            program.thread.emit(
                "host_sample", stack=program.stack(LOADING), time=program.now, **fields
            )
            program.now += 1500 * US
        else:
            program.pause(2 * MS)
        train_step(program)
        program.wait(line(13))
    assert totals(program.write(tape))["data"] == pytest.approx(800 * MS, rel=0.1)


@pytest.mark.parametrize("seed", range(8))
def test_whatever_happens_the_rows_add_up(tape, seed):
    chance, program = random.Random(seed), Program()
    doings = [
        lambda ns: program.kernel("k", ns, line=chance.choice([None, 1, SAVING])),
        lambda ns: forward(program, line(chance.randint(1, 3))),
        lambda ns: backward(program, line(4)),
        lambda ns: update(program, line(5)),
        lambda ns: program.profile(ns, chance.choice([LOADING, SAVING, IMPORTING, 7])),
        lambda ns: program.pause(ns, line=8, running=False),
        lambda ns: program.call("compile", ns),
        lambda ns: program.wait(),
        program.pause,
    ]
    program.kernel("first", US)
    for _ in range(300):
        chance.choice(doings)(chance.randint(10, 20 * MS))
    end(program, after=MS)
    result = report(program.write(tape), "--view", "time,devices")
    assert sum(row["total_ns"] for row in result["time"]) == program.now
    assert sum(row["busy_ns"] for row in result["time"]) == result["devices"][0]["busy_ns"]
    assert all(0 <= row["busy_ns"] <= row["total_ns"] for row in result["time"])


def test_a_pause_is_not_recorded_and_in_no_step(tape):
    program = Program()
    for step in range(20):
        if step in (0, 10):
            program.thread.emit("gap", reason="paused", time=program.now)
            program.pause(3 * SECOND)
            program.thread.emit("gap", reason="paused", time=program.now, closes=1)
        train_step(program)
        program.wait(line(13))
    found = phases(program.write(tape))["not_recorded"]
    assert (found["total_ns"], found["count"], found["busy_share"]) == (6 * SECOND, 2, None)
    assert max(row["max_ns"] for row in report(tape, "--view", "steps")["steps"]) < 2 * MS


def test_the_time_between_a_profiler_s_windows_is_not_recorded(tmp_path):
    for window in range(3):
        start = 1e9 + window * 500_000
        events = [
            {"ph": "X", "cat": cat, "name": name, "pid": pid, "tid": 7, "dur": us}
            | {"ts": start + 1000 * n + later, "args": {"correlation": n + 1, "device": 0}}
            for n in range(10)
            for cat, name, pid, later, us in [
                ("cuda_runtime", "cudaLaunchKernel", 100, 0, 5),
                ("kernel", "gemm", 0, 10, 990),
            ]
        ]
        trace = {"schemaVersion": 1, "traceEvents": events, "distributedInfo": {"rank": 0}}
        (tmp_path / f"worker.{window}.pt.trace.json").write_text(json.dumps(trace))
    expected = {"other": 30 * MS, "not_recorded": 980 * MS}
    assert totals(tmp_path) == pytest.approx(expected, abs=20 * US)


@pytest.mark.parametrize(("apart", "forward_ms"), [(0, 10), (SECOND, 20)])
def test_ranks_are_averaged_and_programs_in_turn_are_added(tape, apart, forward_ms):
    first = Program(pid=1)
    for position, program in enumerate([first, Program(first.tape, pid=2)]):
        program.now += position * apart
        program.started(0)
        for _ in range(10):
            train_step(program)
        end(program)
    found = totals(first.write(tape))
    assert (sum(found.values()), round(found["forward"] / MS)) == (program.now, forward_ms)


def test_a_slice_has_no_start_up(tape):
    program = Program()
    for _ in range(100):
        train_step(program)
        program.wait(line(13))
    end(program, after=SECOND)
    found = totals(program.write(tape), "--from", "1.03s", "--to", "1.09s")
    assert not {"startup", "shutdown"} & set(found)
    assert sum(found.values()) == pytest.approx(60 * MS, abs=1.5 * MS)


def run_with(path, startup=0, saving=0):
    program = Program()
    program.call("compile", startup + MS, line(3))
    for step in range(1, 101):
        train_step(program)
        program.wait(line(13))
        program.profile(saving * (step % 5 == 2), SAVING, state="blocked")
    end(program)
    return program.write(path)


def test_diff_sees_checkpoints_between_steps(tmp_path):
    tapes = run_with(tmp_path / "a", saving=MS), run_with(tmp_path / "b", saving=11 * MS)
    result = json.loads(gputape("diff", *tapes, "--fail-above", 5, "--json", status=1).stdout)
    parts = {row["part"]: row["delta_ns"] for row in result["time"]}
    assert parts["between_steps"] == pytest.approx(2 * MS, rel=0.02)
    assert (result["phases"][0]["phase"], result["phases"][0]["delta_ns"]) == (
        "checkpoint",
        200 * MS,
    )


def test_diff_does_not_pass_a_run_whose_start_up_grew_greatly(tmp_path):
    quick, slow = run_with(tmp_path / "a"), run_with(tmp_path / "b", startup=30 * SECOND)
    text = " ".join(gputape("diff", quick, slow, "--fail-above", 5, status=2).stdout.split())
    assert "outside the steps" in text and "compiling 1.00 ms 30.0 s" in text
    gputape("diff", slow, quick, "--fail-above", 5)
    gputape("diff", quick, run_with(tmp_path / "c", startup=800 * MS), "--fail-above", 5)


def test_a_real_run_adds_up_to_its_wall_time(tape):
    script = "import kernels, time; time.sleep(0.5)\n"
    script += "for _ in range(9): kernels.launch('k', 500)\ntime.sleep(0.3)"
    began = time.monotonic_ns()
    record(tape, sys.executable, "-c", script, env=IMPORTS)
    took_ns = time.monotonic_ns() - began
    found = totals(tape)
    assert 800 * MS < sum(found.values()) < took_ns
    assert found["startup"] > 450 * MS and found["shutdown"] > 250 * MS and found["import"] > 0


def real(tape, program, *arguments):
    python = need(DEPS / "torch/bin/python")
    record(tape, python, PROGRAMS / program, *arguments, flags=["-q"], env=IMPORTS)
    result = report(tape, "--view", "time,steps")
    steps = {}
    for row in result["steps"]:
        assert row["certain"]
        steps[row["name"]] = steps.get(row["name"], 0) + row["count"]
    return steps, {row["phase"]: row["count"] for row in result["time"]}


def test_a_real_trainer(tape):
    steps, counts = real(tape, "llama.py", "train", "save")
    assert steps == {"step": 8}
    expected = {"forward": 16, "backward": 16, "optimizer": 8, "evaluation": 2}
    assert {phase: counts[phase] for phase in expected} == expected
    assert counts["checkpoint"] in (1, 2), "so small a model may be saved between two samples"


def test_real_generation(tape):
    steps, counts = real(tape, "llama.py", "generate")
    assert steps == {"prefill": 3, "decode": 12}
    assert (counts["prefill"], counts["decode"]) == (3, 12)


def test_a_real_loop_of_the_program_s_own(tape):
    steps, counts = real(tape, "epochs.py")
    assert steps == {"step": 9}
    assert (counts["backward"], counts["evaluation"], counts["checkpoint"]) == (18, 3, 3)
