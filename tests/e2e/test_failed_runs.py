"""A run that failed, or that could not be recorded, says so and passes no check."""

import shutil
import signal
import sys

import pytest
from support.harness import eventually, gputape, need, record, report
from support.opencl import SYSTEM_LIBRARIES, scene
from support.scenes import SCENES, meet, playing
from support.vulkan import SCENES as VULKAN_SCENES
from support.vulkan import lavapipe


def first_paragraph(result):
    return " ".join(result.stderr.strip().split("\n  !")[0].split("\n\n")[0].split())


def warnings(tape):
    return " ".join(n["text"] for n in report(tape)["health"]["notes"] if n["level"] == "warning")


@pytest.mark.parametrize(
    ("end", "status", "failure"),
    [
        ("kill -SEGV $$", -signal.SIGSEGV, "the program died of SIGSEGV"),
        ("kill -KILL $$", -signal.SIGKILL, "the program died of SIGKILL"),
        ("exit 3", 3, "the program ended with status 3"),
        ("exit 134", 134, "the program ended with status 134, as after SIGABRT"),
    ],
)
def test_a_failure_is_in_the_first_line_and_fails_each_check(tmp_path, tape, end, status, failure):
    good, work = tmp_path / "good.tape", f"'{SCENES}' launch gemm 50"
    assert "nothing lost" in first_paragraph(record(good, "sh", "-c", work))
    said = first_paragraph(record(tape, "sh", "-c", f"{work}; {end}", status=status))
    assert failure in said
    assert "nothing lost" not in said
    assert (report(good)["health"]["failure"], report(tape)["health"]["failure"]) == (None, failure)
    assert failure in gputape("report", "--strict", tape, status=1).stderr
    gputape("report", "--strict", good, tape, status=1)
    gputape("report", "--strict", tape, "--html", tmp_path / "page.html", status=1)
    for sides in (good, tape), (tape, good):
        assert failure in gputape("diff", *sides, "--json", "--fail-above", 1e6, status=1).stdout
    gputape("diff", good, tape)
    assert failure in gputape("export", tape, "-o", tmp_path / "copy.tape").stderr
    assert report(tmp_path / "copy.tape")["health"]["failure"] == failure


def test_a_failed_allocation_is_in_the_first_line_but_may_have_been_handled(tape):
    said = first_paragraph(record(tape, SCENES, "launch", "gemm", 5, "no-memory"))
    assert "1 failed allocation" in said
    assert report(tape)["health"]["failed_allocations"] == 1
    gputape("report", "--strict", tape)


@pytest.mark.parametrize(("name", "fails"), [("SIGSEGV", True), ("SIGTERM", False)])
def test_a_workers_crash_is_a_failure_but_its_dismissal_is_not(tape, name, fails):
    script = f"""
import signal, subprocess, time
worker = subprocess.Popen([{str(SCENES)!r}, "launch", "gemm", "5", "wait", "meet"],
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE)
worker.stdout.readline()
worker.send_signal(signal.{name})
time.sleep(1)
print(worker.pid)
"""
    pid = int(record(tape, sys.executable, "-c", script).stdout)
    assert report(tape)["health"]["failure"] == (f"process {pid} died of {name}" if fails else None)


def test_a_death_is_named_in_a_recording_from_inside(tape):
    with playing(SCENES, "start", tape, "launch", "gemm", 5, "flush", 0, 5000, "meet") as process:
        meet(process)
        process.send_signal(signal.SIGSEGV)
        eventually(lambda: report(tape)["health"]["closed"])
    assert report(tape)["health"]["failure"] == "the program died of SIGSEGV"


def test_a_death_is_named_under_keep(tmp_path):
    record(tmp_path, SCENES, "launch", "gemm", 5, "die", flags=["--keep", "5s"], status=-9)
    assert report(tmp_path)["health"]["failure"] == "the program died of SIGKILL"


@pytest.mark.parametrize("option", ["--counters", "--counters-exact", "--pc-sampling"])
def test_counters_on_opencl_say_why_there_are_none(tape, option):
    record(tape, *scene("count", 3), flags=[option])
    assert f"{option} gives nothing for OpenCL" in warnings(tape)


def test_exact_counters_on_vulkan_say_why_there_are_none(tape):
    record(tape, need(VULKAN_SCENES), "passes", flags=["--counters-exact"], env=lavapipe())
    assert "--counters-exact gives nothing for Vulkan" in warnings(tape)


@pytest.mark.parametrize("end", ["pass", "time.sleep(2); os._exit(0)"], ids=["short", "abrupt"])
def test_an_opengl_program_is_pointed_to_zink(tape, end):
    library = need(SYSTEM_LIBRARIES / "libGL.so.1")
    record(tape, sys.executable, "-c", f"import ctypes, os, time; ctypes.CDLL('{library}'); {end}")
    assert "loaded OpenGL" in warnings(tape)
    assert "zink" in warnings(tape)
    assert "CPU" not in warnings(tape)


@pytest.mark.parametrize(
    ("file", "api"),
    [("libsycl.so.8", "SYCL"), ("libze_loader.so.1", "Level Zero"), ("libomptarget.so", "OpenMP")],
)
def test_an_api_with_no_back_end_is_named_unless_work_was_recorded(tmp_path, tape, file, api):
    stand_in = shutil.copy(need(SYSTEM_LIBRARIES / "libdl.so.2"), tmp_path / file)
    record(tape, "env", f"LD_PRELOAD={stand_in}", "sleep", 1)
    assert f"loaded {api}" in warnings(tape)
    loading = f"import ctypes, os; ctypes.CDLL('{stand_in}'); os.system('{SCENES} launch gemm 1')"
    record(tape, sys.executable, "-c", loading, flags=["--force"])
    assert warnings(tape) == ""
