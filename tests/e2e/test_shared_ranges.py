"""`record --range` with ranges that hold for all threads, with kernels on PoCL."""

import sys

import pytest
from support.amd import simulated
from support.harness import record, report
from support.stacks import WITH_KERNELS, launched, script

APIS = {
    "nvtx": "import nvtx\nstart, end = nvtx.start_range, nvtx.end_range\n",
    "roctx": "import ctypes; roctx = ctypes.CDLL(None)\n"
    "start, end = lambda name: roctx.roctxRangeStartA(name.encode()), roctx.roctxRangeStop\n",
}
# The worker is older than the ranges' own threads, or younger, so its records are read either side.
BODY = """
import time
from concurrent.futures import ThreadPoolExecutor
older, younger = ThreadPoolExecutor(1), ThreadPoolExecutor(1)
def inside(): launch('fast', 0); wait()
def outside(): launch('fast', 0); wait()
older.submit(outside).result()
for turn in range(40):
    worker, ender = (older, younger) if turn % 2 else (younger, older)
    other = start('other')
    worker.submit(outside).result()
    wanted = start('wanted')
    end(other)
    worker.submit(inside).result()
    time.sleep(0.002)
    worker.submit(inside).result()
    ender.submit(end, wanted).result() if turn % 4 < 2 else end(wanted)
    worker.submit(outside).result()
    time.sleep(0.002)
"""


@pytest.mark.parametrize("api", APIS)
def test_start_and_end_keep_the_kernels_of_every_thread(tape, tmp_path, api):
    program = script(tmp_path, APIS[api] + BODY)
    env = {**(simulated() if api == "roctx" else {}), **WITH_KERNELS}
    record(tape, sys.executable, program, flags=["--range", "wanted"], env=env)
    assert ["inside" in row["stack"] for row in launched(tape)] == [True] * 80
    (device,) = report(tape, "--view", "devices")["devices"]
    assert device["idle_ns"] > 39 * 2e6 and device["unrecorded_ns"] > 39 * 2e6


def test_a_pushed_range_keeps_only_its_own_threads(tape, tmp_path):
    body = """
        import nvtx, threading
        with nvtx.annotate('wanted', domain='mine'):
            launch('fast', 0)
            other = threading.Thread(target=launch, args=('fast', 0))
            other.start(), other.join()
    """
    flags = ["--range", "mine:wanted"]
    record(tape, sys.executable, script(tmp_path, body), flags=flags, env=WITH_KERNELS)
    assert [row["scope"] for row in launched(tape)] == ["mine:wanted"]
