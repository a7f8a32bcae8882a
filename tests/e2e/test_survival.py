"""Whatever dies or fills up, the program is unharmed and the tape says what it lacks."""

import os
import signal
import threading
import time

import pytest
from support.harness import GPUTAPE, dump, eventually, gputape, operations, record, report, run
from support.scenes import SCENES, count_records, go_on, kernels, meet, recording, tallies


def test_forked_children_neither_crash_nor_double_a_record(tape):
    background = int(record(tape, SCENES, "forks").stdout)
    assert kernels(tape) == {"background/background": background, "child/child": 800}
    assert len({row["pid"] for row in operations(tape)}) == 9
    assert report(tape)["health"]["clean"]
    assert not tallies(tape)


def test_a_fork_that_runs_no_handlers_is_a_process_of_its_own(tape):
    record(tape, SCENES, "names", 1, 1, "raw-fork", "names", 1, 1)
    pids = [(mark["name"], mark["on_thread"]["process"]["pid"]) for mark in dump(tape, "mark")]
    assert sorted(name for name, _ in pids) == ["name 1", "name 1", "raw child"]
    assert len(set(pids)) == len({pid for _, pid in pids}) == 2


def test_in_a_tiny_buffer_kept_and_dropped_make_what_was_produced(tape):
    steps = ["scopes", 1, "meet", "scopes", 49999, "meet", "sleep", 300, "launch", "after", 1]
    with recording(tape, *steps, flags=["--buffer", "32KiB"]) as process:
        meet(process)
        process.send_signal(signal.SIGSTOP)
        go_on(process)
        meet(process)
        process.send_signal(signal.SIGCONT)
        eventually(lambda: tallies(tape))
        go_on(process)
        assert process.wait() == 0
    dropped = tallies(tape)
    assert dropped["scope_begin records dropped"] > 45000
    assert count_records(tape, "scope_begin") + dropped["scope_begin records dropped"] == 50000
    health = report(tape)["health"]
    assert (health["dropped"], health["clean"]) == (sum(dropped.values()), False)
    assert kernels(tape) == {"after": 1}
    gputape("report", tape, "--strict", status=1)


def test_our_threads_do_not_keep_a_program_alive(tape):
    record(tape, SCENES, "launch", "gemm", 3, "pthread-exit")
    assert kernels(tape) == {"gemm": 3}


def test_a_dead_collector_does_not_harm_the_program(tape):
    steps = "launch kept 5 wait meet scopes 2000000 launch lost 100000 names 1 200000 wait meet"
    with recording(tape, *steps.split()) as process:
        meet(process)
        eventually(lambda: report(tape)["health"]["operations"] == 5)
        process.kill()
        go_on(process)
        meet(process)
    assert kernels(tape) == {"kept": 5}
    assert not report(tape)["health"]["clean"]


def test_a_long_run_that_is_told_to_stop_and_then_killed_lacks_only_its_last_moments(tape):
    steps = ["handle", "scopes", 10_000_000, "meet", "launch", "last", 1, "meet"]
    with recording(tape, *steps, flags=["--buffer", "512MiB"]) as process:
        meet(process)
        process.terminate()
        assert process.stdout.readline() == "handled\n"
        go_on(process)
        meet(process)
        eventually(lambda: count_records(tape, "operation"), seconds=200)
        os.killpg(process.pid, signal.SIGKILL)
    result = report(tape, "--view", "health,tree")
    assert (result["health"]["operations"], result["health"]["dropped"]) == (1, 0)
    assert [row["calls"] for row in result["tree"] if row["name"] == "tick"] == [10_000_000]


def test_a_full_disk_does_not_harm_the_program():
    result = record("/dev/full", SCENES, "launch", "gemm", 1000, "active")
    assert result.stdout == "active\n"
    assert "/dev/full lacks its end" in result.stderr
    assert "No space left on device" in result.stderr


def test_a_limit_on_file_sizes_kills_nobody_and_leaves_a_tape_that_opens(tape):
    steps = " ".join(["noise 2000 sleep 5"] * 500)
    script = (
        f'ulimit -f 1000; "{GPUTAPE}" record -q -o "{tape}" -- "{SCENES}" launch a 9 wait {steps}'
    )
    assert "File too large" in run("bash", "-c", script).stderr
    assert kernels(tape)["a"] == 9
    assert not report(tape)["health"]["clean"]


def test_a_process_that_cannot_share_memory_is_reported(tape):
    result = record(tape, "bash", "-c", f'ulimit -f 1; "{SCENES}" launch a 1')
    assert "could not make shared memory: File too large" in " ".join(result.stderr.split())
    assert not report(tape)["health"]["clean"]


def test_a_file_that_takes_nothing_for_a_while_never_stops_the_draining(tmp_path, tape):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    program_is_done = threading.Event()

    def read_late():
        with pipe.open("rb") as file:
            program_is_done.wait()
            tape.write_bytes(file.read())

    reader = threading.Thread(target=read_late, daemon=True)
    reader.start()
    # Each round fits the buffer, all of them together do not, and they far exceed a pipe's.
    with recording(pipe, *["launch", "gemm", 50000, "wait", "meet"] * 8) as process:
        for _ in range(8):
            meet(process)
            time.sleep(0.5)
            go_on(process)
        program_is_done.set()
        assert process.wait() == 0
    reader.join()
    health = report(tape)["health"]
    assert (health["operations"], health["clean"]) == (400000, True)


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    path = tmp_path_factory.mktemp("whole") / "whole.tape"
    record(path, SCENES, *["launch", "gemm", 100, "wait", "sleep", 150] * 6)
    return path.read_bytes()


def test_a_cut_tape_gives_what_is_intact_and_says_so(tape, whole):
    tape.write_bytes(whole[: len(whole) * 2 // 3])
    health = report(tape)["health"]
    assert 0 < health["operations"] < 600
    assert (health["clean"], health["closed"]) == (False, False)


@pytest.mark.parametrize("place", [0, 60, 0.7])
def test_a_damaged_tape_gives_what_is_intact_and_says_so(tape, whole, place):
    at = int(len(whole) * place) if place < 1 else place
    tape.write_bytes(whole[:at] + b"\xff" * 9 + whole[at + 9 :])
    health = report(tape)["health"]
    assert health["operations"] >= 100
    assert health["damaged_bytes"] > 0
    assert not health["clean"]


@pytest.mark.parametrize(
    ("content", "words"), [(b"", "is empty"), (b"\x7fELF" * 5000, "is not a tape")]
)
def test_a_file_that_is_no_tape_gets_one_line(tape, content, words):
    tape.write_bytes(content)
    result = gputape("report", tape, status=2)
    assert words in result.stderr
    assert result.stderr.count("\n") == 1
