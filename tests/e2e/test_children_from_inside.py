"""A recording that a program starts itself holds its children too, or else names them."""

import json
import re
import sys

import pytest
from support.harness import dump, gputape, operations, record, report, run
from support.opencl import scene
from support.python_programs import IMPORTS, run_python, script
from support.scenes import SCENES, kernels

POOL = """
import multiprocessing, os, sys, time

def work(count):
    import kernels
    for _ in range(count):
        kernels.launch("worker", 10)
    kernels.wait()
    return os.getpid()

if __name__ == "__main__":
    import gputape
    make_pool = multiprocessing.get_context(sys.argv[1]).Pool
"""


def missed(tape):
    notes = report(tape)["health"]["notes"]
    return [int(pid) for note in notes for pid in re.findall(r"^Process (\d+)", note["text"])]


def launchers(tape):
    return [row["pid"] for row in operations(tape) if row["name"] == "worker"]


@pytest.mark.parametrize("launcher", [False, True], ids=["alone", "under record"])
@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_a_pool_is_in_each_recording_that_runs_while_it_works(tmp_path, method, launcher):
    source = f"""{POOL}
    with gputape.record("first.tape"):
        pool = make_pool(1)
        print(pool.apply(work, [3]))
    pool.apply(work, [100])
    with gputape.record("second.tape"):
        pool.apply(work, [5])
"""
    command = sys.executable, script(tmp_path, source), method
    options = {"env": IMPORTS, "cwd": tmp_path}
    result = record("all.tape", *command, **options) if launcher else run(*command, **options)
    for name, count in ("first.tape", 3), ("second.tape", 5):
        assert launchers(tmp_path / name) == [int(result.stdout)] * count
        assert missed(tmp_path / name) == []
        gputape("report", "--strict", tmp_path / name)


def test_a_pool_that_is_ended_at_once_loses_nothing(tmp_path):
    source = f"""{POOL}
    with gputape.record("run.tape"), make_pool(2) as pool:
        pool.map(work, [2] * 5)
"""
    run_python(tmp_path, source, "fork")
    assert len(launchers(tmp_path / "run.tape")) == 10
    gputape("report", "--strict", tmp_path / "run.tape")


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_pool_from_before_any_recording_is_named(tmp_path, method):
    source = f"""{POOL}
    pool = make_pool(1)
    with gputape.record("run.tape"):
        print(pool.apply(work, [3]))
"""
    pid = int(run_python(tmp_path, source, method).stdout)
    assert missed(tmp_path / "run.tape") == [pid]


def test_a_fork_that_only_has_its_parents_driver_is_not_named(tmp_path):
    source = f"""{POOL}
    with gputape.record("run.tape"):
        work(1)
        make_pool(1).apply(time.sleep, [0.3])
"""
    run_python(tmp_path, source, "fork")
    assert missed(tmp_path / "run.tape") == []


def test_a_compiled_child_gets_the_options_and_the_environment_is_put_back(tmp_path):
    source = f"""
    import json, os, subprocess, gputape
    words = {[str(word) for word in scene("count", 100)]}
    before = dict(os.environ)
    with gputape.record("run.tape", stacks="native"):
        subprocess.run(words, check=True, capture_output=True)
    print(json.dumps(dict(os.environ.items() - before.items())))
    """
    assert json.loads(run_python(tmp_path, source).stdout) == {"GPUTAPE_PARENT": ""}
    assert report(tmp_path / "run.tape")["health"]["operations"] >= 100
    assert "main" in {frame["function"] for frame in dump(tmp_path / "run.tape", "frame")}


def test_a_python_child_with_a_copy_of_the_environment_is_recorded(tmp_path):
    source = """
    import os, subprocess, sys, gputape
    child = "import kernels; kernels.launch('worker', 10); kernels.wait()"
    with gputape.record("run.tape"):
        subprocess.run([sys.executable, "-c", child], env=dict(os.environ), check=True)
    """
    run_python(tmp_path, source)
    assert len(launchers(tmp_path / "run.tape")) == 1


def with_child(folder, steps, rest="pass"):
    source = f"""
    import subprocess, gputape
    with gputape.record("parent.tape"):
        child = subprocess.Popen({[str(SCENES), *steps.split()]}, stdin=-1, stdout=-1)
        {rest}
    child.communicate()
    """
    run_python(folder, source)
    return folder / "parent.tape"


@pytest.mark.parametrize("first", ["", "launch before 1 wait"])
def test_a_child_that_records_itself_is_in_its_own_tape_alone(tmp_path, first):
    steps = f"{first} start child.tape launch during 2 stop 0 -1 launch after 4"
    tape = with_child(tmp_path, steps, "child.wait()")
    assert kernels(tape) == ({"before": 1} if first else {})
    assert kernels(tmp_path / "child.tape") == {"during": 2}
    gputape("report", "--strict", tape)


def test_a_stop_waits_for_the_work_of_a_child_that_goes_on(tmp_path):
    tape = with_child(tmp_path, "long slow 400 meet", "child.stdout.readline()")
    assert kernels(tape) == {"slow": 1}
    gputape("report", "--strict", tape)


def test_a_fork_of_a_c_program_is_recorded(tmp_path):
    run(SCENES, "start", "run.tape", "forks", "stop", 0, -1, cwd=tmp_path)
    assert kernels(tmp_path / "run.tape")["child/child"] == 800
