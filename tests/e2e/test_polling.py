"""A loop that asks whether work has finished is a wait. CUDA's are in support/cuda.py."""

import sys
from itertools import groupby

import pytest
from support.amd import record_sdk
from support.harness import operations, record, report
from support.vulkan import POLLED_CALLS, check_polling, lavapipe, record_polling

ROUNDS = 300


# Lavapipe never says that a query is not ready: it waits.
@pytest.mark.parametrize("way", [way for way in POLLED_CALLS if way != "query"])
def test_a_vulkan_loop_is_one_wait(tape, way):
    check_polling(tape, way, ROUNDS, lavapipe())


def test_queries_amid_work_are_no_wait(tape):
    assert record_polling(tape, "amid work", 10, ROUNDS, lavapipe()) == []


@pytest.mark.parametrize("way", ["wait", "doze"])
def test_polling_drains_the_queue_as_waiting_does(tape, way):
    record_polling(tape, way, 15, ROUNDS, lavapipe())
    assert "host_wait" in {row["cause"] for row in report(tape, "--view", "idle")["idle"][:3]}


OPENCL = """
import pyopencl as cl, threading
queue = cl.CommandQueue(cl.create_some_context(interactive=False))
def held(seconds):
    gate = cl.UserEvent(queue.context)
    threading.Timer(seconds, gate.set_status, [0]).start()
    return cl.enqueue_marker(queue, wait_for=[gate])
def is_done(event):
    return event.command_execution_status == 0
first, second, queries = held(0.1), held(0.3), 0
while not all([is_done(first), is_done(second)]):
    queries += 1
print(queries)
assert is_done(first) and is_done(first)
last = held(0.3)
for _ in range(20000):
    is_done(last)
last.wait()
"""


def test_opencl_loops_over_two_events_and_one_that_gives_up(tape, tmp_path):
    (tmp_path / "polls.py").write_text(OPENCL)
    assert int(record(tape, sys.executable, tmp_path / "polls.py").stdout) > 1000
    waits = [call for call in operations(tape, "--table", "calls") if call["kind"] == "wait"]
    polls = [call for call in waits if call["name"] == "clGetEventInfo"]
    # A busy machine may stop a loop for long enough to split it.
    assert 3 <= len(polls) <= 12
    assert sum(call["end_ns"] - call["start_ns"] for call in polls) > 150e6
    assert "polls.py:17" in polls[-1]["stack"]
    assert (
        polls[-1]["end_ns"] <= next(c for c in waits if c["name"] == "clWaitForEvents")["start_ns"]
    )


def test_a_million_hip_queries_are_a_wait(tape):
    record_sdk(tape, "polls", 1_000_000)
    names = [call["name"] for call in operations(tape, "--table", "calls")]
    assert [name for name, _ in groupby(names)] == [
        "hipLaunchKernel",
        "hipEventQuery",
        "hipDeviceSynchronize",
    ]
    assert len(names) < 8  # a busy machine may split the loop
