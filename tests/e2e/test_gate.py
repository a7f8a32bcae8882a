"""No guess hides a regression from `diff --fail-above`."""

import json

import pytest
from support.harness import gputape, report
from support.simulation import MS, SCRIPT, SECOND, US, Program, at

LIBRARY = "/usr/lib/python3.12"
SELECT = ("select", f"{LIBRARY}/selectors.py", 415)
SERVER = [("main", SCRIPT, 5), ("serve_forever", f"{LIBRARY}/socketserver.py", 235), SELECT]
CLIENTS = {
    "upload": [("save", SCRIPT, 9), ("readinto", f"{LIBRARY}/socket.py", 707)],
    "child": [("save", SCRIPT, 9), ("_communicate", f"{LIBRARY}/subprocess.py", 2115), SELECT],
    "event loop": [("save", SCRIPT, 9), ("run", f"{LIBRARY}/asyncio/runners.py", 118), SELECT],
    "handler": [*SERVER[:2], ("save", SCRIPT, 9)],
}


def looped(path, between, steps=10):
    program = Program()
    for step in range(steps):
        with program.scope("step"):
            program.kernel("gemm", 10 * MS, line=1)
            program.wait(line=2)
        between(program, step)
    return program.write(path)


def nothing(program, step):
    pass


def gate(before, after, status, *flags):
    arguments = ("diff", before, after, "--fail-above", 5, "--json", *flags)
    return json.loads(gputape(*arguments, status=status).stdout)


def parts(result):
    return {row["part"]: row for row in result["time"]}


@pytest.mark.parametrize("where", [None, 9, *CLIENTS])
def test_a_new_stall_in_each_step_fails(tmp_path, where):
    def stall(program, step):
        program.pause(1200 * MS, line=CLIENTS.get(where, where), running=False)

    result = gate(looped(tmp_path / "a", nothing), looped(tmp_path / "b", stall), 1)
    assert result["after_ns"] - result["before_ns"] == 1200 * MS
    assert parts(result)["no_launch"]["line"] == at(9 if where else 1)


@pytest.mark.parametrize("name", ["prepare_request", "serve", "accept", "idle", "load", "fetch"])
@pytest.mark.parametrize("duration", [8 * MS, 80 * MS])
def test_a_function_s_name_alters_no_figure(tmp_path, name, duration):
    def figures(function):
        def stall(program, step):
            program.pause(duration, line=9, function=function, running=False)

        result = report(looped(tmp_path / function, stall))
        return (
            [(row["cause"], row["total_ns"]) for row in result["idle"]],
            [(row["kind"], row["at_stake_ns"]) for row in result["advice"]],
            [row["median_ns"] for row in result["steps"]],
        )

    assert figures(name) == figures("f")


def test_a_slower_checkpoint_is_slower(tmp_path):
    def saving(duration):
        return lambda program, step: program.pause(duration * (step % 2), line=9, running=False)

    before = looped(tmp_path / "a", saving(300 * MS), steps=41)
    after = looped(tmp_path / "b", saving(1200 * MS), steps=41)
    assert gate(before, after, 1)["after_ns"] == pytest.approx(610 * MS, rel=0.001)


def test_a_few_long_stalls_do_not_pass_for_noise(tmp_path):
    def rarely(program, step):
        program.pause(SECOND * (step == 20), line=9, running=False)

    tapes = looped(tmp_path / "a", nothing, 40), looped(tmp_path / "b", rarely, 40)
    assert gate(*tapes, 2)["inconclusive"]
    assert "Inconclusive" in gputape("diff", *tapes, "--fail-above", 5, status=2).stdout
    gputape("diff", *tapes)


def test_steps_of_a_new_shape_are_not_left_out(tmp_path):
    def saving(program, step):
        if step % 10 == 5:
            program.pause(500 * MS, line=9, running=False)
            program.kernel("gather", US, line=10)

    result = gate(looped(tmp_path / "a", nothing, 101), looped(tmp_path / "b", saving, 101), 1)
    assert result["change"] == pytest.approx(5, abs=0.01)


def serving(wait, stall=0):
    def between(program, step):
        program.pause(wait, line=SERVER, running=False)
        program.pause(stall, line=9 if stall else None, running=False)

    return between


def test_a_server_s_wait_is_apart_and_printed(tmp_path):
    tapes = looped(tmp_path / "a", serving(50 * MS)), looped(tmp_path / "b", serving(3 * SECOND))
    result = gate(*tapes, 0)
    apart = parts(result)["no_requests"]
    assert (result["change"], apart["before_ns"], apart["after_ns"]) == (0, 50 * MS, 3 * SECOND)
    assert "apart: between requests" in gputape("diff", *tapes).stdout


def test_a_stall_beside_a_server_s_longer_wait_fails(tmp_path):
    before = looped(tmp_path / "a", serving(SECOND))
    result = gate(before, looped(tmp_path / "b", serving(SECOND, stall=100 * MS)), 1)
    assert result["after_ns"] - result["before_ns"] == 100 * MS


def once(path, pause):
    program = Program()
    program.kernel("first", 10 * MS, line=1)
    program.wait(line=2)
    program.pause(pause, line=9 if pause else None)
    program.kernel("second", 10 * MS, line=3)
    return program.write(path)


def test_without_steps_wall_time_is_compared(tmp_path):
    before, after = once(tmp_path / "a", 0), once(tmp_path / "b", 80 * MS)
    result = gate(before, after, 1)
    assert (result["basis"], result["change"]) == ("wall_time", pytest.approx(4, abs=0.01))
    assert parts(result)["no_launch"]["line"] == at(9)
    assert gate(after, before, 0)["basis"] == "gpu_time"
    assert gate(before, after, 0, "--match", "first|second")["basis"] == "gpu_time"


def test_without_steps_a_small_growth_in_idle_time_is_inconclusive(tmp_path):
    assert gate(once(tmp_path / "a", 0), once(tmp_path / "b", 2 * MS), 2)["inconclusive"]


def test_two_steps_do_not_stand_for_a_run_that_grew_fivefold(tmp_path):
    def run(path, pause):
        program = Program()
        program.kernel("set_up", MS, line=5)
        program.pause(pause)
        for _ in range(3):
            with program.scope("step"):
                program.kernel("gemm", 10 * MS, line=1)
        return program.write(path)

    result = gate(run(tmp_path / "a", MS), run(tmp_path / "b", 125 * MS), 2)
    assert (result["basis"], result["change"], result["inconclusive"]) == ("step", 0, True)
