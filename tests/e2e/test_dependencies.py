"""What waits for what: in CUDA on the stand-ins, and through every cut of a tape."""

import pytest
from support import amd
from support.cuda import PROGRAM
from support.cuda_order import AROUND, DIAMOND, OrderOnAnyDriver
from support.dependencies import by_width, edges, replays, table
from support.harness import BUILD, gputape, need, operations, record
from support.order import check_opencl_order, check_vulkan_order
from support.simulation import MS, SECOND, US, Streams
from support.traces import as_json, event, on_gpu, torch_trace
from support.vulkan import POLLED_CALLS, lavapipe, record_polling

STANDINS = BUILD / "tests" / "cuda-standins"
ENV = {"LD_LIBRARY_PATH": f"{STANDINS / 'driver'}:{STANDINS / 'cupti13'}"}
FORK = {"a": set(), "b": {"a"}, "c": {"a"}, "d": {"b", "c"}}
A_STEP = [("from a", "up to load"), ("call", "up to a")]
KERNELS = [("a", 1, 7), ("b", 3, 7), ("c", 5, 9)]


class TestCuda(OrderOnAnyDriver):
    env = ENV


def forks(tape, steps):
    """Each step takes 100 ms, and has a segment to itself."""
    program = Streams()
    program.instantiate([[], [1], [1], [2, 3]])
    for step in range(steps):
        program.now = SECOND + step * 100 * MS
        program.tape.emit("drained", time=program.now)
        with program.on("side"):
            program.kernel("load", 10 * MS)
            loaded = program.event()
        program.queue_wait(loaded)
        program.replay([(name, 100 * US) for name in "abcd"])
        program.wait(event=program.event())
    return program.tape.write(tape, segment_ns=50 * MS)


def test_a_tape_made_from_another_has_its_edges(tape, tmp_path):
    gputape("export", forks(tape, 5), "-o", tmp_path / "copy.tape")
    for each in tape, tmp_path / "copy.tape":
        assert (edges(each), replays(each)) == (A_STEP * 5, [FORK] * 5)


def test_a_slice_has_the_edges_of_a_graph_from_before_it(tape, tmp_path):
    part = tmp_path / "part.tape"
    gputape("export", forks(tape, 12), "--from", "1.79s", "--to", "1.99s", "-o", part)
    assert len(gputape("dump", tape, "--segments").stdout.splitlines()) > 10
    assert (edges(part), replays(part)) == (A_STEP * 2, [FORK] * 2)


def test_a_wait_that_ends_after_a_slice_keeps_what_it_waited_for(tape, tmp_path):
    gputape("export", forks(tape, 1), "--to", "1.005s", "-o", tmp_path / "part.tape")
    assert [row["waiter"] for row in table(tmp_path / "part.tape", "dependencies")] == [
        "queue",
        "call",
    ]


def test_a_flight_recorder_keeps_the_edges_of_an_old_graph(tmp_path):
    steps = ("device", "capture=a", "repeat=60", "replay=1", "sync", "sleep=30000", "repeat")
    record(tmp_path / "kept", need(PROGRAM), *steps, flags=["--keep", "1s"], env=ENV)
    gputape("export", tmp_path / "kept", "-o", tmp_path / "last.tape")
    chains = replays(tmp_path / "last.tape", lambda row: int(row["node"]) % 2**32 + 1)
    assert 0 < len(chains) < 60
    assert {row["scope"] for row in operations(tmp_path / "last.tape")} == {"a"}
    assert chains[-1] == {1: set()} | {node + 1: {node} for node in range(1, 31)}


def test_a_graph_made_in_a_pause_has_its_edges(tape):
    steps = ("device", "capture-long=3", "branches=1", "profiler=start", "replay=1", "branches=1")
    record(tape, need(PROGRAM), *steps, flags=["--paused"], env=ENV)
    assert replays(tape, by_width)[1:] == [DIAMOND, AROUND]
    assert replays(tape, lambda row: int(row["node"]) % 2**32 + 1)[0] == {1: set(), 2: {1}, 3: {2}}


def test_opencl_wait_lists_markers_barriers_and_user_events(tape):
    check_opencl_order(tape)


def test_vulkan_semaphores_and_fences(tape):
    check_vulkan_order(tape, lavapipe())


@pytest.mark.parametrize("way", ["spin", "no timeout", "counter"])
def test_a_loop_that_polls_waits_for_the_last_submit(tape, way):
    waits = record_polling(tape, way, 5, 3000, lavapipe())
    polled = [awaited for waiter, awaited in edges(tape) if waiter == POLLED_CALLS[way]]
    assert waits
    assert "up to spin" in [awaited.split("#")[0] for awaited in polled]


def test_hsa_barriers_copies_and_a_gate(tape):
    amd.record_hsa(tape, "ordered")
    assert edges(tape)[-4:] == [  # the runtime waits for work of its own as it loads code
        ("from first", "only Memcpy HtoD"),
        ("from second", "only first"),
        ("only Memcpy HtoD", "host"),
        ("hsa_signal_wait", "up to second"),
    ]


def test_the_real_hips_wait_for_an_event_names_its_kernel(tape):
    record(tape, need(amd.FOLDER / "hip_program"), env=amd.simulated())
    waits = [awaited for waiter, awaited in edges(tape) if waiter == "hsa_signal_wait"]
    assert {"only Memcpy HtoD", "up to increment", "only Memcpy DtoH"} <= set(waits)


def test_hips_wait_for_the_device_under_the_sdk(tape):
    amd.record_sdk(tape, "three")
    assert edges(tape) == [("hipDeviceSynchronize", "context")]


def test_a_profile_with_sync_events_has_their_edges(tmp_path):
    def call(name, start, correlation):
        return event("cuda_runtime", name, start, 50, correlation=correlation)

    def sync(kind, correlation, stream=-1, source=-1, record=-1):
        made = on_gpu("cuda_sync", kind, 0, 1, correlation, stream)
        made["args"] |= {"cuda_sync_kind": kind, "wait_on_stream": source}
        made["args"]["wait_on_cuda_event_record_corr_id"] = record
        return made

    names = "LaunchKernel EventRecord LaunchKernel StreamWaitEvent LaunchKernel EventQuery"
    names += " EventSynchronize EventSynchronize StreamSynchronize DeviceSynchronize"
    events = [call(f"cuda{name}", 100 * n, n) for n, name in enumerate(names.split(), 1)]
    events += [on_gpu("kernel", name, 600, 50, n, stream) for name, n, stream in KERNELS]
    events += [sync("Stream Wait Event", 4, 9, 7, 2), sync("Stream Sync", 9, 9)]
    events += [sync("Event Sync", n, source=7, record=2) for n in (6, 7)]
    events += [sync("Event Sync", 8), sync("Context Sync", 10)]
    trace = tmp_path / "trace.json"
    trace.write_text(as_json(torch_trace(events)))
    assert edges(trace) == [
        ("from c", "up to a"),
        ("cudaEventSynchronize", "up to a"),
        ("cudaEventSynchronize", "unknown"),
        ("cudaDeviceSynchronize", "context"),
    ]
    queues = {row["name"]: row["queue_id"] for row in table(trace, "calls")}
    assert queues["cudaStreamSynchronize"] == queues["cudaStreamWaitEvent"] != ""
    assert "cuda.dependencies" in table(trace, "processes")[0]["properties"]
