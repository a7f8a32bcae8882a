"""Recordings that a program starts itself, from C."""

import os

import pytest
from support.harness import dump, eventually, gputape, record, report, run
from support.scenes import SCENES, go_on, kernels, meet, playing


def play(folder, steps):
    return run(SCENES, *steps.split(), cwd=folder).stdout.splitlines()


def test_it_needs_no_launcher_and_the_program_never_sees_the_collector(tmp_path):
    steps = (
        "launch no 1 start a.tape children begin s long yes 200 end stop 0 -1 active launch no 1"
    )
    assert play(tmp_path, steps) == ["0 ", "no children", "0 ", "inactive"]
    assert kernels(tmp_path / "a.tape") == {"s/yes": 1}
    gputape("report", tmp_path / "a.tape", "--strict")


def test_an_operation_belongs_to_the_window_of_its_launch(tmp_path):
    steps = (
        "start a.tape begin s long a 100 pause 0 begin t long b 100 resume 0 launch c 1 stop 0 -1"
    )
    assert play(tmp_path, steps) == ["0 "] * 4
    assert kernels(tmp_path / "a.tape") == {"s/a": 1, "s/t/c": 1}
    assert [gap["closes"] for gap in dump(tmp_path / "a.tape", "gap")] == [0, 1]
    gputape("report", tmp_path / "a.tape", "--strict")


def test_recordings_overlap_also_under_record(tmp_path, tape):
    steps = (
        "begin s launch a 1 start x.tape launch b 2 start y.tape,--range,t long c 50 "
        "begin t launch d 4 stop 0 -1 launch e 5 end stop 1 -1 launch f 6"
    )
    script = f'"{SCENES}" {steps} & "{SCENES}" launch other 7; wait'
    assert record(tape, "sh", "-c", script, cwd=tmp_path).stdout == "0 \n" * 4
    assert kernels(tmp_path / "x.tape") == {"s/b": 2, "s/c": 1, "s/t/d": 4}
    assert kernels(tmp_path / "y.tape") == {"s/t/d": 4, "s/t/e": 5}
    assert sum(kernels(tape).values()) == 26
    for name in ("x.tape", "y.tape", "run.tape"):
        gputape("report", tmp_path / name, "--strict")


def test_a_hundred_starts_and_stops_each_hold_their_own_work(tmp_path):
    steps = " ".join(
        f"start out/ begin s launch k 10 stop {index % 8} -1 end launch no 1"
        for index in range(100)
    )
    assert play(tmp_path, steps) == ["0 "] * 200
    assert len(os.listdir(tmp_path / "out")) == 100
    assert kernels(tmp_path / "out") == {"s/k": 1000}


def test_after_a_flush_the_file_has_the_work(tmp_path, tape):
    with playing(SCENES, "start", tape, "long", "slow", 300, "flush", 0, -1, "meet") as process:
        assert meet(process) == ["0", "0"]
        assert kernels(tape) == {"slow": 1}
        go_on(process)
        assert process.wait() == 0
    assert report(tape)["health"]["clean"]


def test_a_stop_says_what_it_gave_up_on(tmp_path):
    said = play(tmp_path, "start a.tape launch quick 1 long slow 1500 long slow 1500 stop 0 50")
    assert said[1] == "1 gave up on 2 launches whose work had not finished in 50 ms"
    health = report(tmp_path / "a.tape")["health"]
    assert (health["operations"], health["unfinished"]) == (1, 2)


def test_a_killed_program_leaves_a_closed_tape(tmp_path):
    run(
        SCENES, *["start", "a.tape", "launch", "k", "10000", "wait", "die"], cwd=tmp_path, status=-9
    )
    eventually(lambda: report(tmp_path / "a.tape")["health"]["clean"])
    assert kernels(tmp_path / "a.tape") == {"k": 10000}


@pytest.mark.parametrize(
    ("steps", "words"),
    [
        ("stop 0 0", "-1 the recording is not running"),
        ("start a.tape stop 0 0 stop 0 0", "-1 the recording is not running"),
        ("start a.tape stop 0 0 pause 0", "-1 the recording is not running"),
        ("start a.tape start a.tape", "another recorder is writing"),
        ("start no/a.tape", "-2 cannot create"),
        ("start a.tape,--ragne,x", "did you mean '--range'"),
        ("start a.tape,--wait", "--wait works only on the command line"),
        ("start a.tape,python", "'python' is not an option"),
        ("start /dev/full stop 0 0", "-2 cannot write /dev/full: No space left"),
    ],
)
def test_misuse_is_refused_and_a_later_recording_works(tmp_path, steps, words):
    said = play(tmp_path, f"{steps} start later.tape launch k 1")
    assert words in said[-2]
    assert said[-1] == "0 "
    assert kernels(tmp_path / "later.tape") == {"k": 1}


TELLS_OF_PTRACERS = """
#include <unistd.h>
int prctl(int option) { return option == 0x59616d61 && write(1, "ptracer\\n", 8) < 0; }
"""


@pytest.mark.parametrize(("library", "named"), [("libplain.so", True), ("libmpi.so.40", False)])
def test_the_collector_never_takes_the_place_of_mpi_s_peers_under_yama(tmp_path, library, named):
    run("cc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / library, input=TELLS_OF_PTRACERS)
    env = {"LD_PRELOAD": tmp_path / library}
    said = run(SCENES, "start", "a.tape", "stop", 0, -1, cwd=tmp_path, env=env).stdout
    assert ("ptracer" in said) == named
