"""Replays to Tracy, checked by a stand-in viewer."""

import contextlib
import re
import socket
import struct

import pytest
from support import tracy
from support.harness import BUILD, DEPS, GPUTAPE, eventually, gputape, need, run, start
from support.tapes import Tape
from support.tracy import Viewer

ENCLOSES, INVALID = 1, 2
SECOND = 10**9
both_versions = pytest.mark.parametrize("version", tracy.VERSIONS)


class Scene:
    """A tape with one thread and one queue to begin with."""

    def __init__(self):
        self.tape = Tape()
        self.main = self.tape.thread(self.tape.process(pid=7), tid=7, name="trainer")
        self.device = self.tape.device(self.main.process, "H100")
        self.queue = self.tape.queue(self.device, number=3)

    def kernel(self, name, launched, start, end, queue=None, counters=(), stack=0, **fields):
        launch = self.main.launch(launched, launched + 1, stack=stack)
        for key, number in counters:
            self.main.emit("attribute", target=2, key=key, number=number)
        self.main.operation(launch, self.tape.work(name), queue or self.queue, start, end, **fields)


@contextlib.contextmanager
def serving(*arguments):
    with start(GPUTAPE, "tracy", *arguments, "--port", 0) as server:
        try:
            yield server, tracy.served_port(server)
        finally:
            server.kill()


def replay(path, *flags, version=82):
    with serving(path, *flags) as (server, port):
        viewer = Viewer(port, version).read_all()
        assert server.wait() == 0
    return viewer


def spans(zones):
    return [(zone.name, zone.depth, zone.start, zone.end) for zone in zones]


def told(viewer, words):
    return any(words in text for _, text in viewer.messages)


@both_versions
def test_scopes_launches_and_kernels(tape, version):
    scene = Scene()
    main = scene.main
    stack = scene.tape.stack(("train", "/home/me/train.py", 12))
    with main.scope("step", 0, 9 * SECOND):
        main.emit("attribute", target=0, key="flops", number=2e9)
        with main.scope("forward", 50, 100_000):
            scene.kernel("gemm", 100, 300, 800, stack=stack)
        main.call("cuStreamSynchronize", "wait", 200_000, 200_500)
    viewer = replay(scene.tape.write(tape), version=version)

    assert spans(viewer.zones) == [
        ("step", 0, 0, 9 * SECOND),
        ("forward", 1, 50, 100_000),
        ("cuLaunchKernel", 2, 100, 101),
        ("cuStreamSynchronize", 1, 200_000, 200_500),
    ]
    assert viewer.zones[0].text == "flops: 2000000000"
    assert viewer.thread_name(7) == "trainer" and viewer.pids == {7: 7}
    (context,) = viewer.contexts.values()
    assert context.name == "H100 0, stream 3"
    (kernel,) = context.zones
    assert (kernel.name, kernel.start, kernel.end) == ("gemm", 300, 800)
    assert (kernel.thread, kernel.launch, kernel.place) == (7, (100, 101), "/home/me/train.py:12")
    assert viewer.messages == []


def test_calls_inside_calls_nest(tape):
    scene = Scene()
    for time, depth, name in [(10, 1, "hipMemcpy"), (20, 2, "submit"), (30, 2, None)]:
        event, fields = ("call_begin", {"name": name, "kind": 1}) if name else ("call_end", {})
        scene.main.emit(event, time=time, depth=depth, **fields)
    scene.main.emit("call_end", time=40, depth=1)
    viewer = replay(scene.tape.write(tape))
    assert spans(viewer.zones) == [("hipMemcpy", 0, 10, 40), ("submit", 1, 20, 30)]


def test_passes_enclose_their_operations(tape):
    scene = Scene()
    launch = scene.main.launch(10, 20, operations=4)
    for part, (name, parent, begin, end, flags) in enumerate(
        [
            ("submit", 0, 100, 900, ENCLOSES),
            ("shadows", 1, 100, 500, ENCLOSES),
            ("draw", 2, 200, 500, 0),
            ("blur", 1, 500, 900, 0),
        ],
        start=1,
    ):
        work = scene.tape.work(name)
        scene.main.operation(
            launch, work, scene.queue, begin, end, part=part, parent=parent, flags=flags
        )
    scene.kernel("next", 30, 900, 950)
    zones = replay(scene.tape.write(tape)).gpu_zones
    assert spans(zones) == [
        ("submit", 0, 100, 900),
        ("shadows", 1, 100, 500),
        ("draw", 2, 200, 500),
        ("blur", 1, 500, 900),
        ("next", 0, 900, 950),
    ]
    assert {zone.thread for zone in zones} == {7}


def test_overlapping_kernels_all_show_and_long_ones_are_no_wrap(tape):
    scene = Scene()
    kernels = [("long", 100, 10 * SECOND), ("b", 200, 400), ("c", 300, 500), ("d", 450, 600)]
    for launched, (name, begin, end) in enumerate(kernels):
        scene.kernel(name, 10 * launched, begin, end)
    viewer = replay(scene.tape.write(tape))
    assert [(zone.name, zone.start, zone.end) for zone in viewer.gpu_zones] == kernels
    threads = [viewer.thread_name(zone.thread) for zone in viewer.gpu_zones]
    assert threads == ["trainer", "lane 1", "lane 2", "lane 1"]


@both_versions
def test_counters_frames_plots_marks_and_memory(tape, version):
    scene = Scene()
    main, device = scene.main, scene.device
    scene.kernel("counted", 10, 100, 200, counters=[("dram bytes", 4096.0), ("occupancy", 0.5)])
    scene.kernel("plain", 20, 200, 300)
    main.emit("plot", name="power", unit="W", time=400, value=float("nan"), device=device)
    main.emit("plot", name="power", unit="W", time=500, value=310.0, device=device)
    main.emit("mark", name="checkpoint", time=600)
    main.emit("gap", reason="paused", time=650)
    for time, action, address, size in [
        (700, 1, 0x99, 0),  # of what was allocated before the recording
        (710, 0, 0x10, 1000),
        (720, 0, 0x20, 500),
        (730, 0, 0x20, 600),  # its free was lost
        (740, 1, 0x10, 0),
    ]:
        main.emit(
            "memory", time=time, action=action, address=address, bytes=size, device=device, kind=4
        )
    for time in (1_000_000, 17_000_000, 37_000_000):
        main.emit("present", time=time)
        main.emit("present", name="map", time=time + 5)
    sampled = {"names": "dram__bytes_read.sum", "duration_ns": 1000, "value0": 5000.0}
    main.emit("counter_sample", time=38_001_000, device=device, **sampled)
    viewer = replay(scene.tape.write(tape), version=version)

    (context,) = viewer.contexts.values()
    notes = [context.notes[zone.query] for zone in context.zones]
    assert notes == [{"dram bytes": 4096, "occupancy": 0.5}, {}]
    assert viewer.plots["dram bytes (GPU 0)"] == [(100, 4096)]
    assert viewer.plots["power, W (GPU 0)"] == [(500, 310)]
    assert [points for name, points in viewer.plots.items() if "GB/s" in name] == [
        [(38_000_000, 5)]
    ]
    assert viewer.plots["Frame time, ms"][-2:] == [(1_000_000, 16), (17_000_000, 20)]
    assert viewer.frames == {
        None: [1_000_000, 17_000_000, 37_000_000],
        "map frames": [1_000_005, 17_000_005, 37_000_005],
    }
    assert viewer.messages[:2] == [
        (600, "checkpoint"),
        (650, "A gap in the recording begins: paused"),
    ]
    assert viewer.memory == {
        "device memory (GPU 0)": [(710, 1000), (720, 1500), (730, 1000), (730, 1600), (740, 600)]
    }


@both_versions
def test_names_stay_text(tape, version):
    names = ['say "hi"', "%s%n", "\x1b[2J\n", "bad \udcff", "x" * 255, "y" * 256, "z" * 50_000]
    scene = Scene()
    for position, name in enumerate(names):
        scene.kernel(name, 10 * position, 100 + 10 * position, 105 + 10 * position)
        scene.main.emit("mark", name=name, time=10 * position + 5)
    viewer = replay(scene.tape.write(tape), version=version)
    assert [zone.name for zone in viewer.gpu_zones] == names
    assert [text for _, text in viewer.messages] == names


def test_ranks_with_equal_thread_ids_stay_apart(tmp_path):
    for rank in range(2):
        tape = Tape()
        main = tape.thread(tape.process(pid=7, host=f"node{rank}", rank=rank), tid=7)
        with main.scope("step", 10 + rank, 50 + rank):
            queue = tape.queue(tape.device(main.process))
            main.operation(main.launch(20, 30), tape.work("gemm"), queue, 40, 60)
        tape.write(tmp_path / f"{rank}.tape")
    viewer = replay(tmp_path)
    threads = {viewer.thread_name(zone.thread) for zone in viewer.zones}
    assert threads == {"rank 0: thread 7", "rank 1: thread 7"}
    contexts = {context.name for context in viewer.contexts.values()}
    assert contexts == {"rank 0: GPU 0, stream 1", "rank 1: GPU 0, stream 1"}


def test_a_slice_days_into_a_run_fits_the_viewers_clock(tape):
    scene, late = Scene(), 50 * 3600 * SECOND
    scene.kernel("early", 10, 100, 200)
    scene.kernel("late", late + 10, late + 100, late + 200)
    scene.kernel("other", late + 20, late + 200, late + 300)
    viewer = replay(scene.tape.write(tape), "--from", "50h", "--match", "early|late")
    assert [(z.name, z.start - viewer.base) for z in viewer.gpu_zones] == [("late", 100)]


def test_losses_are_told(tape):
    scene = Scene()
    scene.kernel("broken", 10, 0, 0, flags=INVALID)
    scene.main.launch(20, 30)
    viewer = replay(scene.tape.write(tape))
    assert viewer.gpu_zones == []
    assert told(viewer, "1 operations with unusable times") and told(viewer, "never reported back")


def test_identifiers_that_run_out_are_folded(tape):
    """100,000 names on 300 queues, with all launched before the first starts."""
    scene, count = Scene(), 100_000
    queues = [scene.tape.queue(scene.device, number=number) for number in range(300)]
    for i in range(count):
        with scene.main.scope(f"scope {i}", 4 * i, 4 * i + 3):
            scene.kernel(f"k{i}", 4 * i + 1, 10**6 + 10 * i, 10**6 + 10 * i + 7, queues[i % 300])
    viewer = replay(scene.tape.write(tape))

    zones = viewer.gpu_zones
    assert len(zones) == count and all(zone.end - zone.start == 7 for zone in zones)
    assert sum(zone.name == "(more names)" for zone in zones) == 80_000
    assert len(viewer.contexts) == 256 and viewer.contexts[255].name == "(more queues)"
    assert viewer.zones[-2].name == f"scope {count - 1}"
    assert told(viewer, "80000 GPU zones shown under one name")
    assert told(viewer, "45 queues in one context")


def test_70000_kernels_at_once_with_counters_are_folded(tape):
    scene, count = Scene(), 70_000
    for i in range(count):
        scene.kernel("crowd", 2 * i, 10**6 + i, 2 * 10**6 + i)
    for i in range(count):
        begin = 3 * 10**6 + 10 * i
        scene.kernel("counted", begin - 5, begin, begin + 5, counters=[("index", float(i))])
    viewer = replay(scene.tape.write(tape))

    context = viewer.contexts[0]
    crowd = [zone for zone in context.zones if zone.name != "counted"]
    assert sum(zone.name == "crowd" for zone in crowd) == 128
    assert max(zone.end for zone in crowd) == 2 * 10**6 + count - 1
    assert told(viewer, f"{count - 128} overlapping operations merged")
    notes = [context.notes[zone.query] for zone in context.zones if zone.name == "counted"]
    assert notes == [{"index": i} if i < 65535 else {} for i in range(count)]
    assert len(viewer.plots["index (GPU 0)"]) == count


def peak_memory_kb(process):
    with open(f"/proc/{process.pid}/status") as status:
        return int(re.search(r"VmHWM:\s+(\d+)", status.read())[1])


def is_asleep(process):
    with open(f"/proc/{process.pid}/stat") as stat:
        return stat.read().rsplit(") ", 1)[1].startswith("S")


def test_a_viewer_that_stops_reading_costs_no_memory(tape):
    run(need(BUILD / "bench" / "training_tape"), tape, 600_000)
    with serving(tape) as (server, port):
        viewer = Viewer(port)
        viewer.read_until(lambda: viewer.contexts)
        eventually(lambda: is_asleep(server))
        assert peak_memory_kb(server) < 48_000
        connection, reply = tracy.greet(port, 82)
        assert reply == b"\3", "a second viewer is told that the first is still there"
        connection.close()
        viewer.close()
        returned = Viewer(port)
        returned.read_until(lambda: returned.contexts).close()


def test_other_versions_and_other_callers_are_turned_away(tape):
    scene = Scene()
    scene.kernel("gemm", 10, 100, 200)
    with serving(scene.tape.write(tape)) as (server, port):
        connection, reply = tracy.greet(port, 69)
        assert reply == b"\2"
        assert "protocol 69" in (line := server.stderr.readline()) and "0.13 and 0.14" in line
        connection.close()
        with socket.create_connection(("127.0.0.1", port)) as browser:
            browser.sendall(b"GET / HTTP/1")
            assert browser.recv(1) == b""

        viewer = Viewer(port)
        for query, subject in [(14, 9), (15, int.from_bytes(b"train.py", "little")), (13, 5)]:
            viewer.ask(query, subject)
        assert viewer.read_all().refused_files == [5]
        assert server.wait() == 0


def test_bad_usage_gets_one_line(tape, tmp_path):
    Scene().tape.write(tape)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for arguments, cause in [
            ([], "tape"),
            ([tmp_path / "absent.tape"], "absent.tape"),
            ([tape, "--port", "65536"], "is not a port"),
            ([tape, "--listen", "not an address"], "numeric address"),
            ([tape, "--port", taken.getsockname()[1]], "in use"),
        ]:
            (line,) = gputape("tracy", *arguments, status=2).stderr.splitlines()
            assert cause in line


def test_the_stand_in_agrees_with_tracys_own_headers(tmp_path):
    include = need(DEPS / "tracy" / "include")
    items = {name: item for name, item in tracy.ITEMS.items() if item[0] is not None}
    facts = {"ProtocolVersion": 76, "sizeof(WelcomeMessage)": tracy.WELCOME.size}
    for name, (number, _, fields) in items.items():
        facts[f"int(QueueType::{name})"] = number
        facts[f"QueueDataSize[{number}]"] = 1 + struct.calcsize(f"<{fields}")
    headers = [next(include.rglob(f"Tracy{name}.hpp")) for name in ("Protocol", "Queue")]
    source = tmp_path / "facts.cpp"
    source.write_text(
        "".join(f'#include "{header}"\n' for header in headers)
        + "using namespace tracy;\n"
        + "".join(f"static_assert({fact} == {value});\n" for fact, value in facts.items())
    )
    run(need("g++"), "-std=c++17", "-fsyntax-only", source)
