"""PyTorch, Triton and JAX programs, alone and with their own profilers running inside."""

import json
import sys
from collections import Counter
from pathlib import Path

import pytest
from support.cuda import assert_whole, health, notes, properties
from support.harness import BUILD, GPUTAPE, operations, record, run, start

PROGRAMS = Path(__file__).with_name("programs")
ENV = {"PYTHONPATH": BUILD / "python", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}


def program(name, *arguments):
    return sys.executable, PROGRAMS / name, *arguments


def last_answer(output):
    return json.loads(output.splitlines()[-1])


def kernels(tape, scope=""):
    return [r for r in operations(tape) if r["kind"] == "kernel" and r["scope"].startswith(scope)]


def test_a_training_loop_agrees_with_torch_profiler(tape, gpu_to_itself):
    with (
        start(GPUTAPE, "record", "-o", tape, "--", *program("training.py"), env=ENV) as ours,
        start(*program("training.py", "profile"), env=ENV) as theirs,
    ):
        assert ours.stdout.readline() == theirs.stdout.readline() == "ready\n"
        with gpu_to_itself():
            ours.communicate("\n")
            expected = last_answer(theirs.communicate("\n")[0])
    assert ours.returncode == 0
    assert_whole(tape)
    assert "site-packages" in properties(tape)["cuda.library"]
    rows = kernels(tape, "measured")
    assert Counter(row["name"] for row in rows) == expected["counts"]
    total_ns = sum(row["end_ns"] - row["start_ns"] for row in rows)
    print(f"{len(rows)} kernels, {total_ns / expected['total_ns']:.4f} of torch.profiler's time")
    assert total_ns == pytest.approx(expected["total_ns"], rel=0.03)


def test_torch_profiler_works_inside(tape):
    theirs = last_answer(record(tape, *program("training.py", "profile"), env=ENV, input="").stdout)
    assert_whole(tape)
    rows = kernels(tape, "measured")
    assert len(rows) > 1000
    assert Counter(row["name"] for row in rows) == theirs["counts"]
    total_ns = sum(row["end_ns"] - row["start_ns"] for row in rows)
    assert total_ns == pytest.approx(theirs["total_ns"], rel=0.001)


def test_triton(tape):
    record(tape, *program("triton_add.py"), env=ENV)
    assert_whole(tape)
    found = Counter((r["grid_x"], r["block_x"]) for r in kernels(tape) if r["name"] == "add")
    assert found == {("1024", "128"): 30, ("256", "256"): 30}


def test_proton_works_inside(tape, tmp_path):
    result = record(tape, *program("triton_add.py", "profile"), env=ENV, cwd=tmp_path)
    theirs = last_answer(result.stdout)
    assert_whole(tape)
    rows = [row for row in kernels(tape) if row["name"] == "add"]
    assert (len(rows), theirs["count"]) == (60, 20)
    total_ns = sum(row["end_ns"] - row["start_ns"] for row in rows[20:40])
    assert total_ns == pytest.approx(theirs["total_ns"], rel=0.01)


def test_jax(tape):
    record(tape, *program("jax_steps.py"), env=ENV)
    assert_whole(tape)
    counts = Counter(row["name"] for row in kernels(tape, "steps"))
    assert counts
    assert all(count % 30 == 0 for count in counts.values()), counts
    for row in kernels(tape, "steps/first"):
        assert row["scope"].startswith("steps/first/jit(step)/") and "#" not in row["scope"]
    assert any(";step (" in row["stack"] for row in kernels(tape, "steps"))


def test_jaxs_profiler_works_inside(tape, tmp_path):
    result = record(tape, *program("jax_steps.py", "profile"), env=ENV, cwd=tmp_path)
    theirs = last_answer(result.stdout)
    assert_whole(tape)
    ours = Counter(row["name"] for row in kernels(tape, "steps/middle"))
    assert ours
    assert {name: theirs.get(name) for name in ours} == ours
    assert kernels(tape, "steps/last")


def test_a_hundred_recordings_with_a_live_graph_have_equal_counts(tmp_path):
    run(*program("older_graph.py", "toggle", tmp_path), env=ENV)
    for number in range(100):
        assert_whole(tmp_path / f"{number}.tape", launches=11, operations=31)


def test_a_million_replays_of_an_older_graph_take_no_memory(tape):
    growth = last_answer(run(*program("older_graph.py", "replay", tape), env=ENV).stdout)
    print(growth)
    assert growth["bytes"] < 8e6
    assert_whole(tape, launches=1_000_000, operations=3_000_000)
    assert {row["scope"] for row in operations(tape, "--to", "2s")} == {"replays"}


def test_importing_the_package_leaves_cuda_alone(tape):
    result = run(*program("older_graph.py", "idle", tape), env=ENV)
    assert last_answer(result.stdout) == {"back end loaded": False}


def test_proton_works_inside_a_recording_from_inside(tape, tmp_path):
    script = f"import gputape, runpy\nwith gputape.record({str(tape)!r}):\n"
    script += f"    runpy.run_path({str(PROGRAMS / 'triton_add.py')!r})"
    result = run(sys.executable, "-c", script, "profile", env=ENV, cwd=tmp_path)
    assert last_answer(result.stdout)["count"] == 20
    assert_whole(tape)
    assert sum(row["name"] == "add" for row in kernels(tape)) == 60


def test_a_profiler_that_came_first_is_named_and_goes_on_working(tape):
    result = run(*program("older_graph.py", "second", tape), env=ENV)
    assert last_answer(result.stdout) == {"kernels": 3}
    assert health(tape)["operations"] > 0
    assert sum("taken first" in note and "torch.profiler" in note for note in notes(tape)) == 1
