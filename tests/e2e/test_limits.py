"""Each stated limit is met with a refusal or a counted cut, under caps on memory and time."""

import gzip
import json
import resource
import struct
import sys

import pytest
from support.harness import GPUTAPE, dump, gputape, operations, record, run, start
from support.scenes import SCENES, count_records, kernels, tallies
from support.stacks import WITH_KERNELS, launched, script, sources
from support.tapes import Tape
from support.traces import as_json, event, on_gpu
from support.tracy import Viewer, served_port

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
SECOND = 10**9
FORMATS = ["csv", "sqlite", "perfetto", "chrome", "hatchet", "pprof", "folded", "html", "tape"]


def caps():
    """A command that passes either is ended, and so fails its test. Waiting costs it nothing."""
    resource.setrlimit(resource.RLIMIT_AS, (768 * MIB, 768 * MIB))
    resource.setrlimit(resource.RLIMIT_CPU, (20, 20))


def capped(*arguments, **options):
    return gputape(*arguments, preexec_fn=caps, **options)


def view(path, name):
    return json.loads(capped("report", path, "--json", "--view", name).stdout)[name]


def refusal(path):
    message = capped("report", path, status=2).stderr
    assert message.count("\n") == 1
    return message


def zstd(*pieces):
    """A frame of bytes as they are, and of (byte, count) in four bytes for each 128 KiB."""
    blocks = []
    for piece in pieces:
        size = piece[1] if isinstance(piece, tuple) else len(piece)
        for at in range(0, size, 128 * KIB):
            length = min(size - at, 128 * KIB)
            repeats = isinstance(piece, tuple)
            header = (length << 3 | repeats << 1).to_bytes(3, "little")
            blocks.append(header + (piece[0] if repeats else piece[at : at + length]))
    return b"\x28\xb5\x2f\xfd\x00\x38" + b"".join(blocks) + b"\x01\x00\x00"


# ---- Recording ----


def test_a_name_of_a_hundred_megabytes_is_cut(tape):
    record(tape, SCENES, "launch", "k", 1, "long-name", 100 * MIB, preexec_fn=caps)
    assert [mark["name"] for mark in dump(tape, "mark")] == ["x" * 65531 + "[cut]"]
    assert tallies(tape) == {"names cut at 64 KiB": 1}


@pytest.mark.parametrize("depth", [1024, 1025, 10**7])
def test_scopes_past_1024_deep_are_counted_as_dropped(tape, depth):
    record(tape, SCENES, "nest", depth, "launch", "after", 1, preexec_fn=caps)
    assert count_records(tape, "scope_begin") == 1024
    assert view(tape, "health")["dropped"] == depth - 1024
    assert kernels(tape) == {"after": 1}


def test_a_kernel_has_its_name_after_a_million_others(tape):
    # Each lot fits the shared memory, however slow the collector is.
    lots = [("names", first, 40_020, "flush", 0, 60_000) for first in range(0, 1_000_500, 40_020)]
    names = [word for lot in lots for word in lot]
    steps = ["launch", "early", 1, "wait", *names, "launch", "late", 1]
    run(SCENES, "start", tape, *steps, "stop", 0, 60_000, preexec_fn=caps)
    assert count_records(tape, "mark") == 1_000_500
    assert view(tape, "health")["dropped"] == 0
    assert kernels(tape) == {"early": 1, "late": 1}


def test_the_33rd_recording_is_refused(tmp_path):
    steps = [word for number in range(33) for word in ("start", f"{number}.tape")]
    result = run(SCENES, *steps, "launch", "k", 1, cwd=tmp_path, preexec_fn=caps)
    assert result.stdout.splitlines() == ["0 "] * 32 + ["-2 at most 32 recordings can run at once"]
    assert not (tmp_path / "32.tape").exists()


def test_a_launcher_s_tape_is_one_of_the_32(tape, tmp_path):
    steps = [word for number in range(32) for word in ("start", f"{number}.tape")]
    result = record(tape, SCENES, *steps, "launch", "k", 1, cwd=tmp_path, preexec_fn=caps)
    assert result.stdout.splitlines()[30:] == ["0 ", "-2 at most 32 recordings can run at once"]
    assert kernels(tape) == kernels(tmp_path / "30.tape") == {"k": 1}


@pytest.mark.parametrize("size", ["32767", "1025MiB"])
def test_a_buffer_out_of_range_is_refused(tape, size):
    result = record(tape, "true", flags=["--buffer", size], status=125, preexec_fn=caps)
    assert "32KiB to 1GiB" in result.stderr
    assert not tape.exists()


def test_deep_stacks_long_names_and_huge_sources_are_cut(tape, tmp_path):
    huge = tmp_path / "huge.py"
    with huge.open("w") as file:
        file.write("launch('fast', 0)\n")
        file.truncate(32 * MIB + 1)
    body = f"""
        def descend(n):
            return descend(n - 1) if n else launch('fast', 0)
        descend(900)
        name = 'f' * 10**6
        exec(f"def {{name}}(): launch('fast', 0)\\n{{name}}()")
        exec(compile("launch('fast', 0)", {str(huge)!r}, "exec"))
    """
    record(tape, sys.executable, script(tmp_path, body), env=WITH_KERNELS, preexec_fn=caps)
    deep, long, _ = (row["frames"] for row in launched(tape))
    assert (len(deep), deep[0][0]) == (512, "(outer frames cut)")
    assert long[-1][0] == "f" * 1024 + "..."
    (frame,) = (frame for frame in dump(tape, "frame") if frame["file"] == str(huge))
    assert frame["source"] is None
    assert sources(tape)["descend", 3].startswith("return descend")


# ---- Tapes ----


class Run:
    def __init__(self):
        self.tape = Tape()
        self.main = self.tape.thread(self.tape.process())
        self.device = self.tape.device(self.main.process)
        self.queue = self.tape.queue(self.device)

    def kernel(self, time, name="k", **fields):
        launch = self.main.launch(time, time + 1, **fields)
        self.main.operation(launch, self.tape.work(name), self.queue, time + 2, time + 9)


def crc32c(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
    return crc ^ 0xFFFFFFFF


def with_block(path, kind, frame, decoded_bytes):
    """A tape of one kernel, with this block before that one's. See docs/tape-format.md."""
    whole = Run()
    whole.kernel(10)
    rest, blocks = whole.tape.write(path).read_bytes(), []
    while rest:
        _, _, kind_here, _, stored, decoded, _, tape_id = struct.unpack("<8sHHIIIqI", rest[:36])
        blocks.append((kind_here, rest[40 : 40 + stored], decoded))
        rest = rest[40 + stored :]
    blocks.insert(1, (kind, frame, decoded_bytes))
    with path.open("wb") as file:
        for number, (kind_here, stored, decoded) in enumerate(blocks):
            fields = b"\x89GTAPE\r\n", 1, kind_here, number, len(stored), decoded, 0, tape_id
            header = struct.pack("<8sHHIIIqI", *fields)
            file.write(header + struct.pack("<I", crc32c(header)) + stored)
    return path


@pytest.mark.parametrize(
    ("size", "claimed", "fits"),
    [
        (16 * MIB, 16 * MIB, True),
        (16 * MIB + 1, 16 * MIB + 1, False),
        (4 * GIB - 1, 4 * GIB - 1, False),
        (64 * GIB, 16 * MIB, False),
    ],
)
def test_a_block_past_16_mib_is_damage_and_the_rest_is_read(tape, size, claimed, fits):
    frame = zstd((b"\0", size))
    health = view(with_block(tape, 3, frame, claimed), "health")
    assert (health["operations"], health["clean"]) == (1, fits)
    assert health["damaged_bytes"] == (0 if fits else 40 + len(frame))


def test_millions_of_events_with_no_order_cost_bounded_memory(tape):
    """Eight million empty marks would take more than the cap if they all waited."""
    count, mark = b"\x80\x80\x80\x04", b"\x29"
    directory = count + b"\0" + mark + count + b"\0\0\0"
    frame = zstd(directory, (mark, 8 * MIB))
    health = view(with_block(tape, 3, frame, len(directory) + 8 * MIB), "health")
    assert (health["operations"], health["clean"]) == (1, True)


@pytest.mark.parametrize(
    ("seconds", "events", "late"), [(29, 10, 0), (32, 10, 1), (1, 1000, 0), (1, MIB + 80_000, 1)]
)
def test_work_that_reports_after_30_s_or_a_million_events_is_late(tape, seconds, events, late):
    slow = Run()
    launch = slow.main.launch(10, 20)
    slow.tape.lines += [f"{slow.main.id} mark time=1000"] * events
    slow.tape.emit("drained", time=seconds * SECOND)
    slow.main.operation(launch, slow.tape.work("slow"), slow.queue, 100, 200)
    health = view(slow.tape.write(tape), "health")
    assert (health["operations"], health["late"], health["unfinished"]) == (1, late, 0)


@pytest.fixture(scope="module")
def at_every_limit(tmp_path_factory):
    """A kernel with the longest name, under the deepest scopes and stack."""
    deep = Run()
    for depth in range(1, 1025):
        deep.main.emit("scope_begin", depth=depth, time=depth, name="s" * 16)
    stack = deep.tape.stack(*[("f" * 1024, "a" * 1024, line) for line in range(1, 513)])
    deep.kernel(2000, "k" * (64 * KIB), stack=stack)
    deep.main.emit("scope_end", depth=1, time=3000)
    return deep.tape.write(tmp_path_factory.mktemp("limits") / "deep.tape")


def test_every_view_takes_a_tape_at_every_limit(at_every_limit):
    result = json.loads(capped("report", at_every_limit, "--view=all", "--json").stdout)
    assert result["health"]["clean"]
    assert result["kernels"][0]["name"] == "k" * (64 * KIB)
    assert [row["total_ns"] for row in result["tree"]] == [7] * 1025
    assert sum(row["path"] is not None for row in result["tree"]) == (16 * KIB + 1) // 17
    for flags in ([], ["--by=stack", "--top=all"], ["--bottom-up"]):
        assert len(capped("report", at_every_limit, "--view=all", *flags).stdout) < MIB
    capped("diff", at_every_limit, at_every_limit, "--fail-above=1")
    (row,) = operations(at_every_limit)
    assert (row["scope"].count("/"), row["stack"].count(";")) == (1023, 511)


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_takes_a_tape_at_every_limit(at_every_limit, tmp_path, name):
    assert not capped("export", at_every_limit, "--format", name, "-o", tmp_path / "out").stderr
    assert 0 < (tmp_path / "out").stat().st_size < 2 * 10**7


def test_a_tape_that_nests_deeper_than_any_recording_is_counted(tape):
    deep = Run()
    for depth in range(1, 20_001):
        deep.main.emit("scope_begin", depth=depth, time=depth, name="level")
    stack = deep.tape.stack(*[("f", "a.py", 1)] * 20_000)
    deep.kernel(30_000, stack=stack)
    result = json.loads(capped("report", deep.tape.write(tape), "--view=all", "--json").stdout)
    levels = len(result["tree"]) - 1
    assert levels >= 1024 and result["health"]["dropped"] == 20_000 - levels
    assert result["kernels"][0]["total_ns"] == 7


def test_slow_frames_are_listed_up_to_10000_and_all_counted(tape):
    game, now = Run(), 0
    for frame in range(3 * 10_100 + 1):
        now += 50_000_000 if frame % 3 == 0 else 10_000_000
        game.main.emit("present", time=now, device=game.device)
    (frames,) = view(game.tape.write(tape), "frames")
    assert (len(frames["slow"]), frames["slow_count"]) == (10_000, 10_100)


def test_tracy_is_told_of_threads_and_plots_past_its_room(tape):
    crowd = Run()
    for number in range(8200):
        with crowd.tape.thread(crowd.main.process, tid=1000 + number).scope("s", 1, 2):
            pass
    for number in range(2100):
        crowd.tape.emit("plot", name=f"plot {number}", time=10, value=1.0)
    command = GPUTAPE, "tracy", crowd.tape.write(tape), "--port", 0
    with start(*command, preexec_fn=caps) as server:
        try:
            viewer = Viewer(served_port(server)).read_all()
        finally:
            server.kill()
    assert (len(viewer.zones), len(viewer.plots)) == (8192, 2048)
    texts = [text for _, text in viewer.messages]
    assert {"In all: 8 threads not shown.", "In all: 52 values not shown."} <= set(texts)


# ---- Other profilers' traces ----

KERNEL = as_json(on_gpu("kernel", "k", 0, 5, 1)).encode()
BEGINNING = b'{"traceEvents": [' + KERNEL + b","
FOREIGN = b'{"ph": "X", "cat": "v8"},'


@pytest.fixture
def trace(tmp_path):
    def save(*pieces):
        (tmp_path / "trace.json.zst").write_bytes(zstd(*pieces))
        return tmp_path / "trace.json.zst"

    return save


def nested(levels):
    return BEGINNING, b'{"args":', (b"[", levels - 3), (b"]", levels - 3), b"}]}"


def with_string(size):
    return BEGINNING, b'{"unknown": "', (b"x", size), b'"}]}'


def after_foreign(count):
    return b"[", FOREIGN * count, KERNEL, b"]"


def after_spaces(size):
    return b"{", (b" ", size), BEGINNING[1:-1], b"]}"


@pytest.mark.parametrize(
    ("make", "fits", "past", "cause"),
    [
        (nested, 128, [129, 10 * GIB], "deeper than the limit of 128"),
        (with_string, 4 * MIB, [4 * MIB + 1, 10 * GIB], "limit of 4 MiB"),
        (after_foreign, 199_999, [200_000], "no trace of torch.profiler"),
        (after_spaces, 63 * MIB, [65 * MIB, 10 * GIB], "its first 64 MiB hold no events"),
    ],
)
def test_json_is_read_up_to_a_limit_and_refused_past_it(trace, make, fits, past, cause):
    assert view(trace(*make(fits)), "health")["operations"] == 1
    for amount in past:
        assert cause in refusal(trace(*make(amount)))


@pytest.mark.parametrize("opening", [b'{"ts": 1', b'{"', b'{"unknown": "'])
def test_any_endless_token_is_refused(trace, opening):
    assert "limit of 4 MiB" in refusal(trace(BEGINNING, opening, (b"1", 10 * GIB)))


def test_an_endless_event_is_refused(trace):
    many = trace(BEGINNING, b'{"args": [', b"1," * 2 * MIB)
    assert "more than a million values or 32 MiB" in refusal(many)
    large = trace(BEGINNING, b'{"args": [', *[b'"', (b"x", MIB), b'",'] * 1000)
    assert "more than a million values or 32 MiB" in refusal(large)


def test_a_trace_is_refused_at_its_millionth_name_and_not_at_its_end(tmp_path):
    marks = b"".join(b'{"ph":"i","cat":"cpu_op","name":%d},' % i for i in range(1_000_001))
    path = tmp_path / "trace.json.gz"
    path.write_bytes(gzip.compress(BEGINNING + marks + b"never read", 1))
    assert "limit of a million distinct names" in refusal(path)


def test_long_names_and_deep_nesting_in_a_trace_are_cut_and_counted(trace):
    events = [event("user_annotation", "level", i, 10**6 - 2 * i) for i in range(1030)]
    events += [event("python_function", "a.py(1): f", i, 10**6 - 2 * i) for i in range(520)]
    events += [
        event("cuda_runtime", "cudaLaunchKernel", 5000, 10, correlation=1),
        on_gpu("kernel", "k" * MIB, 6000, 10, 1),
    ]
    path = trace(as_json(events).encode())
    assert [row["name"] for row in view(path, "kernels")] == ["k" * 65531 + "[cut]"]
    (row,) = operations(path)
    assert (row["scope"].count("/"), row["stack"].count(";")) == (1023, 511)
    assert tallies(path) == {"scopes and frames nested too deep": 6 + 8, "names cut at 64 KiB": 1}
