"""Real OpenCL programs on PoCL."""

import os
import signal
import sys
from collections import Counter

import pytest
from support.harness import (
    BUILD,
    DEPS,
    GPUTAPE,
    ROOT,
    dump,
    eventually,
    gputape,
    need,
    operations,
    record,
    report,
    run,
    start,
)
from support.opencl import CUDA_LOADER, POCL, SYSTEM_LIBRARIES, assert_whole, properties, scene

SYSTEM_LOADER = "ocl-icd"
LOADERS = {
    SYSTEM_LOADER: (SYSTEM_LIBRARIES / "libOpenCL.so.1", "layer"),
    "cuda": (CUDA_LOADER, "driver table"),
    "old ocl-icd": (DEPS / "old-ocl-icd/lib/libOpenCL.so.1", "driver table"),
}
VENDORS = {"OCL_ICD_VENDORS": "/etc/OpenCL/vendors/"}
each_loader = pytest.mark.parametrize("loader", LOADERS)


def loader_path(loader):
    return need(LOADERS[loader][0])


def using(loader):
    if loader == SYSTEM_LOADER:
        return {}
    return {"LD_LIBRARY_PATH": loader_path(loader).parent, **VENDORS}


def works_launched(tape):
    return [row["work"] for row in sorted(dump(tape, "operation"), key=lambda row: row["launch"])]


def calls(tape):
    return Counter((call["name"], call["kind"]) for call in dump(tape, "call_begin"))


def test_clpeak_gives_every_kernel_in_order(tape):
    record(tape, need("clpeak"), "--kernel-latency")
    rows = operations(tape)
    assert Counter(row["name"] for row in rows) == {"global_bandwidth_v1_local_offset": 20002}
    assert_whole(tape, rows)


def test_clblast(tape):
    result = record(tape, need("clblast_test_xaxpy"), "-q")
    rows = operations(tape)
    kernels = [row["name"] for row in rows if row["kind"] == "kernel"]
    assert len(kernels) == 144 and all(name.startswith("Xaxpy") for name in kernels)
    assert "0 test(s) failed" in result.stdout
    assert_whole(tape, rows)


@each_loader
def test_a_linked_program_is_recorded_once(tape, loader):
    assert record(tape, *scene("count", 25), env=using(loader)).stdout == "25\n"
    rows = operations(tape)
    assert Counter(row["name"] for row in rows) == {"bump": 25, "clEnqueueReadBuffer": 1}
    assert {row["api"] for row in rows} == {"opencl"}
    assert properties(tape)["opencl.hook"] == LOADERS[loader][1]
    assert_whole(tape, rows)


@each_loader
def test_the_program_sees_what_it_asked_for(tape, loader):
    untraced = run(*scene("appearance"), env=using(loader)).stdout
    assert "times -7" in untraced and "times 0" in untraced
    assert record(tape, *scene("appearance"), env=using(loader)).stdout == untraced
    rows = operations(tape)
    assert len({row["queue"] for row in rows}) == len(rows) == 7
    assert_whole(tape, rows)


FILL_THROUGH = """
import ctypes, sys
from ctypes import byref, c_size_t, c_uint64, c_void_p

def fill(path, size):
    cl = ctypes.CDLL(path)
    for name in "clCreateContext", "clCreateCommandQueue", "clCreateBuffer":
        getattr(cl, name).restype = type("Handle", (c_void_p,), {})
    platform, device = c_void_p(), c_void_p()
    assert cl.clGetPlatformIDs(1, byref(platform), None) == 0
    assert cl.clGetDeviceIDs(platform, c_uint64(2**32 - 1), 1, byref(device), None) == 0
    context = cl.clCreateContext(None, 1, byref(device), None, None, None)
    queue = cl.clCreateCommandQueue(context, device, c_uint64(0), None)
    buffer = cl.clCreateBuffer(context, c_uint64(0), c_size_t(size), None, None)
    span = c_size_t(1), c_size_t(0), c_size_t(size)
    assert cl.clEnqueueFillBuffer(queue, buffer, b"x", *span, 0, None, None) == 0
    assert cl.clFinish(queue) == 0

for size, path in enumerate(sys.argv[1:], start=1):
    fill(path, size)
"""


@each_loader
def test_a_loader_opened_at_run_time(tape, loader):
    record(tape, sys.executable, "-c", FILL_THROUGH, "libOpenCL.so.1", env=using(loader))
    assert [(row["kind"], row["bytes"]) for row in operations(tape)] == [("fill", 1)]


@pytest.mark.parametrize("order", [1, -1])
def test_loaders_of_both_kinds_in_one_process_record_nothing_twice(tape, order):
    paths = [loader_path(SYSTEM_LOADER), loader_path("cuda")][::order]
    record(tape, sys.executable, "-c", FILL_THROUGH, *paths, *paths)
    assert [row["bytes"] for row in operations(tape)] == [1, 2, 3, 4]
    assert report(tape)["health"]["launches"] == 4


@pytest.mark.parametrize("loader", [SYSTEM_LOADER, "cuda"])
def test_a_child_keeps_the_users_layer_and_driver_and_is_recorded(tape, tmp_path, loader):
    """Loaders cut their variables short in the process that starts them."""
    layer = need(BUILD / "tests" / "libopencl_clock_layer.so")
    env = {**using(loader), "OPENCL_LAYERS": layer}
    if loader == "cuda":
        env |= {"OCL_ICD_VENDORS": tmp_path, "OCL_ICD_FILENAMES": POCL}
    program = f"{FILL_THROUGH}\nimport os\nassert os.system('{scene()[0]} count 2') == 0"
    record(tape, sys.executable, "-c", program, "libOpenCL.so.1", env=env)
    assert sorted(Counter(row["pid"] for row in operations(tape)).values()) == [1, 3]
    clocks = [entry["value"] for entry in dump(tape, "property") if entry["key"] == "opencl.clock"]
    assert (clocks == ["launches"] * 2) == (loader == SYSTEM_LOADER)


PYOPENCL = """
import numpy, pyopencl as cl, pyopencl.array

queue = cl.CommandQueue(cl.Context(cl.get_platforms()[0].get_devices()))
source = "kernel void twice(global int *x) { x[get_global_id(0)] *= 2; }"
twice = cl.Program(queue.context, source).build().twice
array = cl.array.to_device(queue, numpy.ones(256, numpy.int32))
for _ in range(5):
    twice(queue, (256,), (64,), array.data)
print(array.get().sum(), queue.properties, len(cl.get_platforms()))
"""


def test_pyopencl_with_its_own_loader(tape):
    untraced = run(sys.executable, "-c", PYOPENCL).stdout
    assert record(tape, sys.executable, "-c", PYOPENCL).stdout == untraced
    assert untraced.startswith("8192 0 ")
    rows = operations(tape)
    assert [(row["name"], row["bytes"] or 0) for row in rows] == [
        ("clEnqueueWriteBuffer", 1024),
        *[("twice", 0)] * 5,
        ("clEnqueueReadBuffer", 1024),
    ]
    assert_whole(tape, rows)


def test_library_option_chooses_a_loader_or_a_driver(tmp_path):
    tape, loader = tmp_path / "loader.tape", loader_path("cuda")
    record(tape, *scene("count", 3), flags=["--library", f"opencl={loader}"])
    assert properties(tape)["opencl.library"] == str(loader.resolve())
    assert report(tape)["health"]["operations"] == 4

    for number, name in enumerate([SYSTEM_LOADER, "cuda"]):
        tape, no_drivers = tmp_path / f"{number}.tape", {**using(name), "OCL_ICD_VENDORS": tmp_path}
        run(*scene("count", 3), env=no_drivers, status=1)
        record(tape, *scene("count", 3), flags=["--library", f"opencl={POCL}"], env=no_drivers)
        assert report(tape)["health"]["operations"] == 4


@pytest.mark.parametrize("path", ["/absent/libOpenCL.so", GPUTAPE.parent, ROOT / "LICENSE"])
def test_library_option_refuses_other_files(tape, path):
    result = record(tape, "true", flags=["--library", f"opencl={path}"], status=125)
    (line,) = result.stderr.splitlines()
    assert str(path) in line and not tape.exists()


def test_transfers_waits_and_allocations(tape):
    assert record(tape, *scene("transfers")).stdout == "7 7\n"
    rows = operations(tape)
    assert [(row["name"][len("clEnqueue") :], row["kind"], row["bytes"] or 0) for row in rows] == [
        ("WriteBuffer", "copy", 100),
        ("FillBuffer", "fill", 200),
        ("CopyBuffer", "copy", 160),
        ("ReadBufferRect", "copy", 96),
        ("MapBuffer", "map", 400),
        ("UnmapMemObject", "map", 0),
        ("WriteImage", "copy", 128),
        ("FillImage", "fill", 128),
        ("CopyImageToBuffer", "copy", 128),
        ("ReadImage", "copy", 128),
        ("SVMMemFill", "fill", 512),
        ("SVMMemcpy", "copy", 256),
    ]
    directions = [(row["source"], row["destination"]) for row in rows]
    assert directions[0] == ("host", "device") and directions[3] == ("device", "host")
    assert_whole(tape, rows)

    wait, allocate, free, compile = 1, 2, 3, 4
    seen = calls(tape)
    assert seen["clFinish", wait] == seen["clBuildProgram", compile] == seen["clSVMFree", free] == 1
    assert seen["clCreateBuffer", allocate] == 3

    memory = dump(tape, "memory")
    sizes = {m["address"]: m["bytes"] for m in memory if m["action"] == 0}
    assert list(sizes.values()) == [4096, 8192, 256, 512]
    assert {sizes[m["address"]] for m in memory if m["action"] == 1} == {8192, 256, 512}
    assert [m["bytes"] for m in memory if m["action"] == 2] == [12345]


def test_variants_of_a_kernel(tape):
    record(tape, *scene("variants"))
    works = works_launched(tape)

    def shape(work):
        return [work[f"{part}_{axis}"] for part in ("grid", "block") for axis in "xyz"]

    assert shape(works[0]) == [4, 3, 1, 8, 2, 1]
    assert shape(works[1]) == [32, 6, 1, 0, 0, 0]
    assert shape(works[2]) == shape(works[3]) == [1] * 6
    assert works[0]["code"] == works[2]["code"] == works[4]["code"] != works[3]["code"]
    assert [(w["name"], w["shared_bytes"]) for w in works[4:]] == [("stage", 1024), ("stage", 2048)]


@pytest.mark.parametrize(
    ("timer", "source"),
    [
        (None, "launches"),
        ("timer", "clGetDeviceAndHostTimer"),
        ("wrong-timer", "launches"),
        ("careless", "launches"),
    ],
)
def test_a_device_clock_with_its_own_epoch_and_drift(tape, timer, source):
    """Unconverted, 100 ppm would put the last kernels 150 us late, and after their waits."""
    layer = need(BUILD / "tests" / "libopencl_clock_layer.so")
    env = {"OPENCL_LAYERS": layer, "CLOCK_LAYER": timer}
    record(tape, *scene("durations", 1500), env=env)
    assert properties(tape)["opencl.clock"] == source
    rows = operations(tape)
    pairs = dump(tape, "clock_pair")
    waits = [end["time"] for end in dump(tape, "call_end") if end["queue"]][1::2]
    assert len(rows) == len(waits) == 1500 and len(pairs) >= 3
    error_ns = min(max(pair["error_ns"] for pair in pairs), 1_000_000) + 50_000
    for row, wait_end_ns in zip(rows, waits, strict=True):
        assert row["launch_ns"] - error_ns <= row["start_ns"] <= row["end_ns"]
        assert row["end_ns"] <= wait_end_ns + error_ns


def test_durations_are_the_drivers_own(tape):
    printed = [int(line) for line in record(tape, *scene("durations", 50)).stdout.split()]
    durations = [row["end_ns"] - row["start_ns"] for row in operations(tape)]
    assert durations == pytest.approx(printed, rel=1e-3, abs=2)
    assert properties(tape)["opencl.clock"].startswith("CLOCK_MONOTONIC")


@pytest.mark.parametrize("driver", ["sound", "careless"])
def test_an_out_of_order_queue(tape, driver):
    layer = need(BUILD / "tests" / "libopencl_clock_layer.so") if driver == "careless" else None
    record(tape, *scene("overtaking"), env={"OPENCL_LAYERS": layer, "CLOCK_LAYER": driver})
    rows = operations(tape)
    assert [row["kind"] for row in rows] == ["kernel"] * 10 + ["fill"]
    assert rows[-1]["launch_ns"] < min(row["launch_ns"] for row in rows[:-1])
    assert rows[-1]["start_ns"] >= max(row["end_ns"] for row in rows[:-1])
    gputape("report", "--strict", tape)


def test_work_that_overtook_survives_a_kill_and_the_rest_is_unfinished(tape):
    record(tape, *scene("overtaking", "kill"), status=-9)
    health = report(tape)["health"]
    assert (health["launches"], health["operations"], health["unfinished"]) == (11, 10, 1)


def test_a_wait_on_one_queue_reports_the_queue_that_it_depended_on(tape):
    record(tape, *scene("two-queues"), status=-9)
    assert sorted(Counter(row["queue"] for row in operations(tape)).values()) == [1, 100]


def test_threads_on_shared_and_own_queues(tape):
    assert record(tape, *scene("threads")).stdout == "4000\n"
    rows = [row for row in operations(tape) if row["kind"] == "kernel"]
    assert sorted(Counter(row["tid"] for row in rows).values()) == [1000] * 4
    assert sorted(Counter(row["queue"] for row in rows).values()) == [500] * 4 + [2000]
    assert_whole(tape, rows)


def test_more_queues_than_the_limit_come_and_go(tape):
    record(tape, *scene("short-lived-queues", 5000))
    rows = operations(tape)
    assert len({row["queue"] for row in rows}) == 5000
    assert_whole(tape, rows)


def test_forked_children_leave_the_parents_work_alone(tape):
    assert record(tape, *scene("forks")).stdout == "10\n"
    rows = operations(tape)
    assert len(rows) == 11 and len({row["pid"] for row in rows}) == 1
    assert_whole(tape, rows)


@pytest.mark.parametrize(
    ("wait", "death", "status"),
    [
        ("finish", "kill", -9),
        ("event", "kill", -9),
        ("read", "kill", -9),
        ("finish", "_exit", 3),
        ("finish", "abort", -6),
        ("finish", "segv", -11),
        ("finish", "exec", 0),
    ],
)
def test_finished_work_survives_any_death(tape, wait, death, status):
    record(tape, *scene("death", wait, death), status=status)
    (kernel,) = report(tape)["kernels"]
    assert (kernel["name"], kernel["count"]) == ("bump", 10_000)


def test_finished_work_survives_the_kill_of_the_whole_group(tape):
    """The recorder dies too, so what counts is that the work reaches the file unasked."""
    command = need(BUILD / "tests" / "launch_kernels"), "fast:0:10000", "wait", "pause"
    with start(GPUTAPE, "record", "-o", tape, "--", *command, start_new_session=True) as recorder:
        assert recorder.stdout.readline() == "pause\n"
        eventually(lambda: report(tape)["health"]["operations"] == 10_000)
        os.killpg(recorder.pid, signal.SIGKILL)
    health = report(tape)["health"]
    assert (health["operations"], health["unfinished"], health["clean"]) == (10_000, 0, False)


def test_a_growing_tape_has_work_that_nobody_waited_for_and_survives_ctrl_c(tape):
    def kernels():
        return report(tape)["health"]["operations"]

    with start(
        GPUTAPE, "record", "-o", tape, "--", *scene("unwaited"), start_new_session=True
    ) as recorder:
        assert recorder.stdout.readline() == "launched\n"
        eventually(lambda: kernels() == 100)
        assert not report(tape)["health"]["clean"]
        os.killpg(recorder.pid, signal.SIGINT)
        assert recorder.wait() == -signal.SIGINT
    assert kernels() == 100
    health = report(tape)["health"]
    assert (health["clean"], health["unfinished"]) == (True, 0)
    assert health["failure"] == "the program died of SIGINT"


def test_the_test_kernels_have_their_names_and_lengths(tape):
    program = "import kernels\nkernels.launch('slow', 3000)\nkernels.download(64)\nkernels.wait()"
    record(tape, sys.executable, "-c", program, env={"PYTHONPATH": ROOT / "tests" / "support"})
    slow, copy = operations(tape)
    assert slow["name"] == "slow" and slow["end_ns"] - slow["start_ns"] > 2_900_000
    assert copy["bytes"] == 64


@pytest.mark.parametrize("loader", [SYSTEM_LOADER, "cuda"])
@pytest.mark.parametrize("before", ["loader", "queue"])
def test_a_recording_from_inside_joins_and_waits_for_its_work(tape, loader, before):
    run(need(BUILD / "tests" / "opencl_from_inside"), tape, before, env=using(loader))
    rows = operations(tape)
    assert len(rows) == 10
    assert_whole(tape, rows)


def test_a_recording_from_inside_says_that_a_queue_came_too_early(tape):
    run(need(BUILD / "tests" / "opencl_from_inside"), tape, "launch", status=1)
    assert report(tape)["health"]["unfinished"] == 10
    assert "before the program creates it" in " ".join(gputape("report", tape).stdout.split())


@pytest.mark.parametrize("loader", [SYSTEM_LOADER, "cuda"])
def test_the_counting_tool_is_exact(tape, loader):
    flags = ["--tool", need(BUILD / "examples" / "libcount.so")]
    result = record(tape, *scene("threads"), flags=flags, env=using(loader))
    assert "enqueued 4000 completed 4000\n" in result.stderr
    result = record(tape, *scene("appearance"), flags=["--force", *flags], env=using(loader))
    assert "enqueued 7 completed 7\n" in result.stderr, "a refused launch is no dispatch"


def test_a_tool_hears_of_devices_programs_and_kernels(tape):
    flags = ["--tool", need(BUILD / "tests" / "libopencl_watching_tool.so")]
    heard = record(tape, *scene("variants"), flags=flags).stdout.splitlines()
    codes = [work["code"] for work in works_launched(tape)]
    assert heard == [
        "device",
        f"loaded {codes[0]}",
        *["enqueue bump"] * 3,
        "unloaded",
        f"loaded {codes[3]}",
        "enqueue bump",
        f"loaded {codes[4]}",
        *["enqueue stage"] * 2,
    ]
