"""gputape/gpu.h, and the rules by which timestamps are distrusted."""

import errno
import sys
import textwrap

import pytest
from support.harness import BUILD, ROOT, operations, record, run
from support.vulkan import assert_nested, health, outline, table, tallies

ENV = {"PYTHONPATH": ROOT / "tests", "GPUTAPE_RUNTIME": BUILD / "lib" / "libgputape.so"}
both_ways = pytest.mark.parametrize(
    "calibrate", ["gpu.calibrate()", ""], ids=["paired", "anchored"]
)


def command(script):
    return (
        sys.executable,
        "-c",
        "import time; from support.zones import *\n" + textwrap.dedent(script),
    )


def zones(tape, script):
    record(tape, *command(script), env=ENV)
    rows = operations(tape)
    assert_nested(rows)
    return rows


def lengths(rows):
    """Microseconds by name; None for an invalid time."""
    return {
        row["name"]: None if row["start_ns"] is None else round(row["duration_ns"] / 1000)
        for row in rows
        if row["name"] != "frame"
    }


@both_ways
def test_nested_zones_frames_and_plots(tape, calibrate):
    rows = zones(
        tape,
        f"""
        gpu = Gpu(device_name=b"Engine GPU", queue_name=b"graphics", period_ns=52.083)
        {calibrate}
        for _ in range(3):
            scene = ("scene", 100, 900, ("shadows", 100, 300), ("light", 400, 800))
            gpu.frame(scene, ("ui", 900, 950))
            gpu.call("plot", b"triangles", 1234.0, None)
        gpu.call("destroy")
        """,
    )
    assert outline(rows) == ["zone frame(zone scene(zone shadows, zone light), zone ui)"] * 3
    assert lengths(rows) == {"scene": 800, "shadows": 200, "light": 400, "ui": 50}
    assert {round(row["duration_ns"] / 1000) for row in rows if row["name"] == "frame"} == {850}
    assert all(row["api"] == "custom" and row["start_ns"] >= row["launch_ns"] for row in rows)
    assert health(tape)["estimated"] == (0 if calibrate else 15)
    assert [device["name"] for device in table(tape, "devices")] == ["Engine GPU"]
    plotted = [plot["value"] for plot in table(tape, "plots") if plot["name"] == "triangles"]
    assert list(map(float, plotted)) == [1234] * 3


@both_ways
def test_reversed_zero_equal_and_overlapping_pairs(tape, calibrate):
    """Fault 25."""
    rows = zones(
        tape,
        f"""
        gpu = Gpu()
        {calibrate}
        def spoil(stamps):
            stamps[2] = stamps[5] = 0
            stamps[6] = 2**64 - 1
        gpu.frame(
            ("reversed", 200, 100), ("no start", 300, 400), ("no end", 500, 600),
            ("ones", 610, 620), ("equal", 700, 700), ("early", 800, 1000), ("late", 900, 1200),
            ("short", 1300, 1400, ("sticks out", 1350, 1500)), spoil=spoil,
        )
        gpu.frame(("next", 100, 200))
        """,
    )
    flagged = dict.fromkeys(["reversed", "no start", "no end", "ones", "equal"])
    kept = {"early": 200, "late": 300, "short": 100, "sticks out": 150, "next": 100}
    assert lengths(rows) == flagged | kept
    assert health(tape)["invalid"] == 5
    assert tallies(tape) == {
        "timestamp pairs reversed": 1,
        "timestamps never written": 3,
        "timestamp pairs equal": 1,
        "timestamp pairs overlapping": 2,
    }


@both_ways
def test_stuck_and_foreign_stamps(tape, calibrate):
    rows = zones(
        tape,
        f"""
        gpu = Gpu()
        {calibrate}
        old = gpu.frame(("first", 10, 20), ("second", 30, 40))
        def stick(stamps):
            stamps[0], stamps[2] = old[0], old[2]
        def estrange(stamps):
            stamps[0], stamps[1] = 5000, 5100
            stamps[3] += 30 * 10**9
        gpu.frame(("stuck 1", 10, 20), ("stuck 2", 30, 40), ("sound 1", 50, 60), spoil=stick)
        gpu.frame(("foreign", 10, 20), ("jumps", 30, 40), ("sound 2", 50, 60), spoil=estrange)
        frame, _ = gpu.encode(("repeat 1", 10, 20), ("repeat 2", 30, 40))
        gpu.resolve(frame, old)
        gpu.frame(("next", 10, 20))
        """,
    )
    bad = ["stuck 1", "stuck 2", "foreign", "jumps", "repeat 1", "repeat 2"]
    good = ["first", "second", "sound 1", "sound 2", "next"]
    assert lengths(rows) == dict.fromkeys(bad) | dict.fromkeys(good, 10)
    assert sum(tallies(tape).values()) == len(bad)


@both_ways
def test_a_wrap_is_repaired_and_a_reset_followed(tape, calibrate):
    """Fault 24, with a counter of 36 bits that wraps every 0.7 s."""
    rows = zones(
        tape,
        f"""
        gpu = Gpu(valid_bits=36, period_ns=0.01)
        frame, times = gpu.encode(("over the wrap", 100, 300))
        gpu.set_clock(0, at_ns=times[0] + 50_000)
        {calibrate}
        gpu.resolve(frame, [stamp | 5 << 40 for stamp in gpu.stamps(times)])
        time.sleep(1.5)
        gpu.frame(("after two more", 100, 400))
        gpu.set_clock(gpu.ticks(time.monotonic_ns()) - 2**35)
        {calibrate}
        gpu.frame(("after a reset", 100, 500))
        """,
    )
    assert lengths(rows) == {"over the wrap": 200, "after two more": 300, "after a reset": 400}
    assert all(0 <= row["start_ns"] - row["launch_ns"] < 300e6 for row in rows)
    assert "repaired" in rows[1]["flags"]
    assert tallies(tape)["timestamp pairs wrapped"] >= 2
    assert tallies(tape).get("GPU clock jumps") == 1


@both_ways
@pytest.mark.parametrize("announced", [True, False])
def test_a_frame_of_several_submits_lies_before_the_wait_for_it(tape, calibrate, announced):
    rows = zones(
        tape,
        f"""
        gpu = Gpu()
        {calibrate}
        for _ in range(3):
            frame = gpu.call("frame_begin")
            gpu.call("pass", b"first")
            if {announced}:
                gpu.call("submit")
            now_ns = time.monotonic_ns()
            stamps = gpu.stamps([now_ns + 10_000, now_ns + 30_000])
            time.sleep(0.001)
            gpu.call("plot", b"waited", 0.0, None)
            time.sleep(0.05)
            gpu.call("after_submit")
            gpu.call("frame_end")
            gpu.resolve(frame, stamps)
        """,
    )
    passes = [row for row in rows if row["name"] == "first"]
    waits = [int(plot["time_ns"]) for plot in table(tape, "plots") if plot["name"] == "waited"]
    assert all(row["end_ns"] <= wait for row, wait in zip(passes, waits, strict=True))
    assert ["early" in row["flags"] for row in passes] == [not announced, False, False]
    assert tallies(tape) == {}


def test_a_frame_from_before_a_jump_keeps_its_place(tape):
    rows = zones(
        tape,
        """
        gpu = Gpu()
        gpu.calibrate()
        frame, times = gpu.encode(("before", 100, 200))
        stamps = gpu.stamps(times)
        gpu.set_clock(gpu.ticks(time.monotonic_ns()) + 40 * 10**9)
        gpu.calibrate()
        gpu.resolve(frame, stamps)
        gpu.frame(("after", 100, 300))
        """,
    )
    assert lengths(rows) == {"before": 100, "after": 200}
    assert all(0 <= row["start_ns"] - row["launch_ns"] < 10**9 for row in rows)


def test_misuse_is_counted_and_the_next_frame_is_right(tape):
    rows = zones(
        tape,
        """
        gpu = Gpu(max_zones=2, frames_in_flight=2)
        gpu.frame(("a", 10, 90, ("b", 20, 80, ("no room", 30, 70, ("none", 40, 50)))))

        frame = gpu.call("frame_begin")
        assert gpu.call("zone_end") == NO_QUERY
        gpu.call("zone_begin", b"left open")
        gpu.call("frame_end")
        gpu.resolve(frame, [gpu.ticks(time.monotonic_ns())])

        gpu.call("frame_begin")
        held = [gpu.encode(("held", 10, 20)) for _ in range(3)]
        assert held[2] == (0, [])
        gpu.call("frame_resolve", held[0][0], None, 0)
        gpu.resolve(held[0][0], [1, 2])
        gpu.frame(("next", 10, 30))
        gpu.call("destroy")
        """,
    )
    assert lengths(rows) == {"a": 80, "b": 60, "left open": None, "next": 20}
    assert tallies(tape) == {
        "zones past the number of queries": 2,
        "zone ends with no beginning": 1,
        "zones left open": 1,
        "frames never ended": 1,
        "frames skipped": 1,
        "frames that could not be read back": 1,
        "frames in flight at shutdown": 1,
    }


def test_zones_nest_on_each_thread(tape):
    rows = zones(
        tape,
        """
        import threading
        gpu = Gpu()
        frame = gpu.call("frame_begin")
        gpu.call("zone_begin", b"main")
        def encode():
            gpu.call("zone_begin", b"worker")
            gpu.call("zone_end")
        worker = threading.Thread(target=encode)
        worker.start()
        worker.join()
        gpu.call("pass", b"inner")
        gpu.call("zone_end")
        gpu.call("frame_end")
        now = time.monotonic_ns()
        gpu.resolve(frame, gpu.stamps([now + 1000 * us for us in (10, 40, 50, 60, 20, 30)]))
        """,
    )
    assert outline(rows) == ["zone frame(zone main(pass inner), zone worker)"]


def test_options_are_checked_and_nothing_happens_unrecorded():
    script = """
        refused = [dict(size=0), dict(period_ns=-1), dict(period_ns=float("nan")),
                   dict(valid_bits=65), dict(max_zones=2**21), dict(flags=128),
                   dict(from_a_later_release=1)]
        print({(gpu.handle, gpu.errno) for gpu in (Gpu(**options) for options in refused)})
        for gpu in Gpu(size=8, valid_bits=65), Gpu(size=0):
            print(bool(gpu.handle), gpu.call("frame_begin"), gpu.call("pass", b"x") == NO_QUERY)
    """
    assert run(*command(script), env=ENV).stdout.splitlines() == [
        str({(None, errno.EINVAL)}),
        "True 0 True",
        "False 0 True",
    ]
