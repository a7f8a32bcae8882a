"""Both timeline formats, as Perfetto's own trace processor reads them."""

import os
import random

import pytest
from support.harness import BUILD, operations, run
from support.perfetto import query
from support.samples import AWKWARD_NAMES, awkward_tape, export, model_tape, peak_kilobytes
from support.tapes import Tape

SLICES = "SELECT category, name, ts, dur, depth, track_id FROM slice ORDER BY ts, id"
ARROWS = """
    SELECT source.name, source.ts, target.name, target.ts FROM flow
    JOIN slice source ON source.id = slice_out JOIN slice target ON target.id = slice_in
    ORDER BY target.ts
"""


@pytest.fixture(params=["run.pftrace", "run.json"])
def trace(request, tmp_path):
    return tmp_path / request.param


def assert_nested(slices):
    """Later versions of Perfetto drop what overlaps in part, though this one takes it."""
    open_ends = {}
    for _, name, start_ns, duration_ns, depth, track in slices:
        ends = open_ends.setdefault(track, [])
        assert duration_ns >= 0, name
        assert all(end <= start_ns for end in ends[depth:]), name
        ends[depth:] = [start_ns + duration_ns]
        assert ends == sorted(ends, reverse=True), name


def test_everything_has_its_place(tape, trace):
    found = query(
        export(model_tape(tape), trace),
        slices=SLICES,
        arrows=ARROWS,
        processes="SELECT name FROM process WHERE name IS NOT NULL",
        thread="""SELECT DISTINCT pid, tid, thread.name FROM slice
            JOIN thread_track ON thread_track.id = track_id JOIN thread USING (utid)
            JOIN process USING (upid) WHERE slice.name = 'step'""",
        arguments="""SELECT substr(key, instr(key, '.') + 1), display_value FROM slice
            JOIN args USING (arg_set_id) WHERE ts IN (1000, 1100)""",
        counters="""SELECT name, ts, value FROM counter
            JOIN counter_track ON counter_track.id = track_id ORDER BY ts, name""",
    )
    assert_nested(found["slices"])
    slices = [row[:5] for row in found["slices"] if row[0] != "health"]
    assert len(slices) == 8 + 11 + 12 + 1 + 4  # scopes, calls, operations, unfinished, moments
    assert set(slices) >= {
        ("scope", "step", 1000, 900, 0),
        ("launch", "cuLaunchKernel", 1010, 10, 1),
        ("launch", "cuGraphLaunch", 6010, 10, 1),
        ("kernel", "gemm", 1100, 1000, 0),
        ("kernel", "relu", 2000, 300, 0),
        ("draw", "triangles", 7200, 200, 1),
        ("wait", "cuCtxSynchronize", 8400, 100, 0),
        ("gap", "given away", 7600, 100, 0),
        ("mark", "checkpoint", 7500, 0, 0),
        ("invalid", "broken", 8000, 0, 0),
        ("unfinished", "cuLaunchKernel", 8300, 0, 0),
    }
    assert found["arrows"] == [
        ("cuLaunchKernel", 1010, "gemm", 1100),
        ("cuLaunchKernel", 1020, "relu", 2000),
        ("cuLaunchKernel", 3010, "gemm", 3100),
        ("cuLaunchKernel", 3020, "relu", 4000),
        ("cuMemcpyHtoD", 5010, "upload", 5100),
        ("cuGraphLaunch", 6010, "attention", 6200),
        ("cuGraphLaunch", 6010, "attention", 6450),
        ("vkQueueSubmit", 7000, "shadows", 7100),
    ]
    assert set(found["processes"]) == {
        ("rank 2: program on node",),
        ("GPU 0: Test GPU on node",),
        ("Recording",),
    }
    assert found["thread"] == [(7, 7, "main")]
    arguments = dict(found["arguments"])
    assert float(arguments["flops"]) == 4e6
    assert (arguments["grid"], arguments["registers"]) == ("8, 2, 1", "64")
    assert arguments["stack"] == "train (train.py:3);forward (model.py:9)"
    counters = {(name.removesuffix(" value").lower(), *rest) for name, *rest in found["counters"]}
    assert counters >= {
        ("memory allocated (bytes)", 95, 1000),
        ("power (w)", 1000, 100),
        ("frame time (ms)", 1950, 0.002),
        ("power (w)", 3000, 300),
        ("memory allocated (bytes)", 8600, 0),
    }


def test_overlapping_and_touching_work_is_all_shown(tape, trace):
    maker, chance = Tape(), random.Random(1)
    thread = maker.thread(maker.process())
    queue = maker.queue(maker.device(thread.process))
    expected, arrows, now = [], [], 1
    for number in range(600):
        ends = sorted(now + chance.randrange(3) for _ in range(4))
        with thread.scope(f"scope {number}", ends[0], ends[3]):
            launch = thread.launch(ends[1], ends[2], f"launch {number}")
        begin = ends[1] + chance.randrange(8)
        end = begin + chance.randrange(12)
        thread.operation(launch, maker.work(f"kernel {number}"), queue, begin, end)
        expected += [(f"scope {number}", ends[0], ends[3] - ends[0])]
        expected += [(f"launch {number}", ends[1], ends[2] - ends[1])]
        expected += [(f"kernel {number}", begin, end - begin)]
        arrows += [(f"launch {number}", f"kernel {number}")] * (begin > ends[1])
        now = ends[3]
    found = query(export(maker.write(tape), trace), slices=SLICES, arrows=ARROWS)
    assert_nested(found["slices"])
    assert sorted(row[1:4] for row in found["slices"]) == sorted(expected)
    assert sorted((row[0], row[2]) for row in found["arrows"]) == sorted(arrows)


def test_calls_that_do_not_nest_keep_their_times(tape, trace):
    maker = Tape()
    thread = maker.thread(maker.process())
    for outer_ns, inner_ns in ((10, 12), (30, 30)):
        thread.emit("call_begin", name="outer", time=outer_ns, depth=1, kind=1)
        thread.emit("call_begin", name="inner", time=inner_ns, depth=2, kind=4)
        thread.emit("call_end", time=inner_ns + 3, depth=2)
        thread.emit("call_end", time=outer_ns + 9, depth=1)
    with thread.scope("ends inside", 50, 60):
        thread.emit("call_begin", name="outlasts", time=55, depth=1, kind=1)
    thread.emit("call_end", time=70, depth=1)
    slices = query(export(maker.write(tape), trace), slices=SLICES)["slices"]
    assert_nested(slices)
    assert sorted(row[1:4] for row in slices if row[0] != "health") == [
        *[("ends inside", 50, 10), ("inner", 12, 3), ("inner", 30, 3)],
        *[("outer", 10, 9), ("outer", 30, 9), ("outlasts", 55, 15)],
    ]


def test_names_stay_text(tape, trace):
    names = query(
        export(awkward_tape(tape), trace),
        names="SELECT name FROM slice WHERE category = 'kernel' ORDER BY ts LIMIT 10",
    )["names"]
    assert [name for (name,) in names] == AWKWARD_NAMES


def test_hosts_with_the_same_pids_stay_apart(tmp_path, trace):
    for rank in range(2):
        model_tape(tmp_path / f"{rank}.tape", host=f"node{rank}", rank=rank)
    found = query(export(tmp_path, trace), slices=SLICES, arrows=ARROWS)
    assert_nested(found["slices"])
    assert len({row[5] for row in found["slices"] if row[1] == "step"}) == 2
    assert len(found["arrows"]) == 16


def test_a_long_tape_needs_no_more_memory_and_its_slice_opens(tape, tmp_path):
    peaks = []
    for count in (200_000, 1_000_000):
        run(BUILD / "bench" / "training_tape", tape, count)
        peaks.append(peak_kilobytes("export", tape, "--format", "perfetto", "-o", os.devnull))
    assert peaks[1] < 1.3 * peaks[0]
    flags = ("--from", "5s", "--to", "5.2s")
    rows = operations(tape, *flags)
    found = query(export(tape, tmp_path / "slice.pftrace", *flags), slices=SLICES, arrows=ARROWS)
    assert_nested(found["slices"])
    shown = [row[2:4] for row in found["slices"] if row[0] in ("kernel", "copy", "fill")]
    assert sorted(shown) == sorted((row["start_ns"], row["duration_ns"]) for row in rows)
    assert len(rows) >= len(found["arrows"]) >= sum(row["launch_ns"] >= 5e9 for row in rows) > 100
