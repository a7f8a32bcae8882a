"""OpenCL on NVIDIA's driver, through each loader that the machine has."""

import ctypes.util
from collections import Counter
from pathlib import Path

import pytest
from support.harness import BUILD, dump, operations, record, report, run
from support.opencl import assert_whole, scene
from support.order import check_opencl_order

DRIVER = "libnvidia-opencl.so.1"
FOLDERS = ["/usr/local/cuda/lib64", "/usr/lib/x86_64-linux-gnu", "/usr/lib64"]

pytestmark = pytest.mark.skipif(
    not ctypes.util.find_library("nvidia-opencl"), reason="no NVIDIA OpenCL driver"
)


@pytest.fixture(params=[folder for folder in FOLDERS if Path(folder, "libOpenCL.so.1").exists()])
def env(request):
    """Containers often have no .icd file for the driver."""
    loader = Path(request.param, "libOpenCL.so.1")
    return {"LD_PRELOAD": loader, "OCL_ICD_VENDORS": DRIVER, "OCL_ICD_FILENAMES": DRIVER}


def test_every_kernel_is_recorded_once_and_in_order(tape, env):
    assert record(tape, *scene("count", 20_000), env=env).stdout == "20000\n"
    rows = operations(tape)
    assert Counter(row["name"] for row in rows) == {"bump": 20_000, "clEnqueueReadBuffer": 1}
    (device,) = {row["id"]: row for row in dump(tape, "device")}.values()  # each segment has it
    assert "NVIDIA" in device["name"] and len(device["uuid"]) == 36
    assert_whole(tape, rows)


def test_kernels_keep_the_drivers_durations_and_end_within_their_waits(tape, env):
    printed = record(tape, *scene("durations", 1000), env=env).stdout.split()
    rows = operations(tape)
    durations = [row["end_ns"] - row["start_ns"] for row in rows]
    assert durations == pytest.approx([int(text) for text in printed], rel=2e-3, abs=2)
    waits = [end["time"] for end in dump(tape, "call_end") if end["queue"]][1::2]
    assert max(row["end_ns"] - end_ns for row, end_ns in zip(rows, waits, strict=True)) < 20_000
    assert_whole(tape, rows)


def test_the_program_sees_what_it_asked_for(tape, env):
    untraced = run(*scene("appearance"), env=env).stdout
    assert record(tape, *scene("appearance"), env=env).stdout == untraced


def test_transfers(tape, env):
    assert record(tape, *scene("transfers"), env=env).stdout == "7 7\n"
    assert Counter(row["kind"] for row in operations(tape)) == {"copy": 7, "fill": 3, "map": 2}


def test_threads(tape, env):
    counting = ["--tool", BUILD / "examples" / "libcount.so"]
    result = record(tape, *scene("threads"), flags=counting, env=env)
    assert result.stdout == "4000\n" and "enqueued 4000 completed 4000" in result.stderr
    assert_whole(tape, operations(tape))


def test_finished_work_survives_a_kill(tape, env):
    record(tape, *scene("death", "finish", "kill"), env=env, status=-9)
    assert report(tape)["health"]["operations"] == 10_000


def test_wait_lists_markers_barriers_and_user_events(tape, env):
    check_opencl_order(tape, env)
