"""Where a tape goes: what `record` replaces, and what the program may do to the folder."""

import os
import pty
import shutil
import signal

import pytest
from support.harness import GPUTAPE, eventually, gputape, need, record, report, run, start
from support.scenes import SCENES, go_on, kernels, meet, playing, recording


def test_of_four_ranks_with_one_path_one_writes_and_the_others_are_refused(tape):
    tape.write_text("old")
    command = GPUTAPE, "record", "-q", "-f", "-o", tape, "--", SCENES, "launch"
    ranks = [start(*command, f"rank{rank}", 5, "meet") for rank in range(4)]
    (winner,) = (rank for rank in ranks if rank.stdout.readline() == "ready\n")
    errors = [rank.communicate("\n" if rank is winner else None)[1] for rank in ranks]
    assert sorted(rank.returncode for rank in ranks) == [0, 125, 125, 125]
    assert sum("another recorder is writing" in error for error in errors) == 3
    assert kernels(tape) == {f"rank{ranks.index(winner)}": 5}
    assert not list(tape.parent.glob(".*"))


def test_a_recording_from_inside_replaces_no_live_tape(tape):
    with recording(tape, "launch", "first", 5, "meet") as process:
        meet(process)
        assert "another recorder" in run(SCENES, "start", f"{tape},--force").stdout
        go_on(process)
        process.wait()
    assert kernels(tape) == {"first": 5}


@pytest.mark.parametrize("program", ["./orphan", "./script", "./linked"])
def test_the_old_tape_stays_if_the_program_cannot_start(tmp_path, tape, program):
    for name, text in ("orphan", "#!/no/such\n"), ("script", "#!/usr/bin/env no-such-shell\n"):
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o755)
    linked = tmp_path / "linked"
    linked.write_bytes(need("true").read_bytes().replace(b"libc.so.6\0", b"libz.so.0\0"))
    linked.chmod(0o755)
    record(tape, SCENES, "launch", "old", 1)
    before = tape.read_bytes(), tape.stat().st_ino, sorted(tmp_path.iterdir())
    record(tape, program, flags=["--force"], cwd=tmp_path, status=127)
    assert (tape.read_bytes(), tape.stat().st_ino, sorted(tmp_path.iterdir())) == before


@pytest.mark.parametrize("clear", ["rm out/*", "rm -r out", "rm -r out; sleep 3; mkdir out"])
def test_a_tape_in_a_cleared_folder_is_put_back_whole(tmp_path, clear):
    (tmp_path / "out").mkdir()
    script = f"set -e; '{SCENES}' launch before 5; {clear}; '{SCENES}' launch after 7"
    said = record("out/run.tape", "sh", "-c", script, cwd=tmp_path).stderr
    assert "12 operations" in said
    assert "moved" not in said
    assert kernels(tmp_path / "out/run.tape") == {"before": 5, "after": 7}
    assert (tmp_path / "out/run.tape").stat().st_mode & 0o777 == 0o600


def test_it_is_back_before_the_end_so_that_it_outlives_a_killed_recorder(tape):
    with recording(tape, "launch", "gemm", 5, "wait", "meet") as process:
        meet(process)
        tape.unlink()
        eventually(lambda: tape.exists() and tape.stat().st_size and kernels(tape)["gemm"] == 5)
        os.killpg(process.pid, signal.SIGKILL)
    assert kernels(tape) == {"gemm": 5}


@pytest.mark.parametrize(
    ("change", "pattern"),
    [("mv out old", "old/run.tape"), ("rm out/*; echo theirs >out/run.tape", "out/run.tape-*")],
)
def test_a_tape_that_was_moved_or_displaced_is_named(tmp_path, change, pattern):
    (tmp_path / "out").mkdir()
    said = record("out/run.tape", "sh", "-c", f"{change}; '{SCENES}' launch gemm 5", cwd=tmp_path)
    (found,) = tmp_path.glob(pattern)
    assert f"the tape is {found.resolve()}" in said.stderr
    assert kernels(found) == {"gemm": 5}
    assert "theirs" not in change or (tmp_path / "out/run.tape").read_text() == "theirs\n"


def test_a_recording_from_inside_is_back_when_it_has_stopped(tape):
    with playing(
        SCENES, "start", tape, "launch", "gemm", 5, "meet", "stop", 0, 5000, "meet"
    ) as process:
        meet(process)
        tape.unlink()
        go_on(process)
        meet(process)
        assert kernels(tape) == {"gemm": 5}


def test_keep_goes_on_after_its_folder_is_removed(tmp_path):
    folder = tmp_path / "kept"
    steps = "meet", *["launch", "tick", 1, "sleep", 20] * 100, "launch", "last", 3
    with recording(folder, *steps, flags=["--keep", "1s"]) as process:
        meet(process)
        shutil.rmtree(folder, ignore_errors=True)
        go_on(process)
        assert (process.wait(), process.stderr.read()) == (0, "")
    assert kernels(folder)["last"] == 3
    assert report(folder)["health"]["closed"]


@pytest.mark.parametrize("redirection", ["- >", "- | cat >", "/dev/stdout >"])
def test_a_tape_on_standard_output_has_none_of_the_programs(tmp_path, redirection):
    path, _, end = redirection.partition(" ")
    program = f"sh -c 'echo theirs; {SCENES} launch gemm 5'"
    said = run("sh", "-c", f"'{GPUTAPE}' record -o {path} -- {program} {end} t.tape", cwd=tmp_path)
    assert said.stderr == "theirs\n"
    assert os.listdir(tmp_path) == ["t.tape"]
    assert kernels(tmp_path / "t.tape") == {"gemm": 5}
    gputape("report", "--strict", tmp_path / "t.tape")


def test_no_tape_goes_to_a_terminal_and_no_segments_to_a_pipe(tmp_path):
    ours, theirs = pty.openpty()
    process = start(GPUTAPE, "record", "-o", "-", "true", stdout=theirs, cwd=tmp_path)
    assert "terminal" in process.communicate()[1]
    os.close(ours)
    os.close(theirs)
    assert "folder" in record("-", "true", flags=["--keep", "1s"], cwd=tmp_path, status=125).stderr
    assert os.listdir(tmp_path) == []
