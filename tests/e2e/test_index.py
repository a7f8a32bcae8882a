"""A tape's index, against sums that are worked out here from what was written."""

import collections
import json
import random
import shutil

import pytest
from support.harness import ROOT, dump, gputape, operations, record
from support.scenes import SCENES
from support.tapes import Tape

US, MS = 1000, 1_000_000
ENCLOSES, INVALID, FOR_NODES = 1, 2, 256
DEVICE_EPOCH = 5_000_000_000


def lines(*arguments):
    return [json.loads(line) for line in gputape("dump", *arguments).stdout.splitlines()]


def levels(tape, shift):
    """Tracks are keyed by their type, and their queue's number, depth or name."""
    head, *tracks = lines(tape, "--levels", f"{2**shift}ns")
    assert head["bin_ns"] == 2**shift
    keyed = {(t["track"], t["queue"] or t["depth"] or t.get("name", 0)): t for t in tracks}
    assert len(keyed) == len(tracks)
    return head, keyed


def assert_sums_up(track, spans, shift):
    width = 2**shift
    long = [(s["start_ns"], s["end_ns"], s.get("name")) for s in track["spans"]]
    assert sorted(long) == sorted(s for s in spans if s[1] - s[0] >= width)

    busy, begun = collections.Counter(), collections.defaultdict(list)
    for start, end, name in spans:
        if end - start < width:
            first = start // width * width
            begun[first].append((end - start, name))
            for edge in first, first + width:
                busy[edge] += max(0, min(end, edge + width) - max(start, edge))
    assert [b["start_ns"] for b in track["bins"]] == sorted({*+busy, *begun})
    for found in track["bins"]:
        here = begun.get(found["start_ns"], [])
        assert (found["busy_ns"], found["count"]) == (busy[found["start_ns"]], len(here))
        if here:
            assert found["greatest"] == max(length for length, _ in here)
            assert (found["greatest"], found.get("name")) in here


def totals(tracks):
    """How many spans there are, and their time."""
    count = total = 0
    for track in tracks:
        count += len(track["spans"]) + sum(b["count"] for b in track["bins"])
        total += sum(s["end_ns"] - s["start_ns"] for s in track["spans"])
        total += sum(b["busy_ns"] for b in track["bins"])
    return count, total


class Run:
    """Steps on two queues, one with a clock of its own. Work is reported late, and one kernel and
    one scope last for the whole run."""

    def __init__(self, path, seed, steps):
        self.random, self.tape = random.Random(seed), Tape()
        self.spans, self.samples = collections.defaultdict(list), []
        self.thread = self.tape.thread(process := self.tape.process())
        device = self.tape.device(process)
        self.clock = self.tape.define("clock", process=process, valid_bits=64, period_ns=1.0)
        self.queues = {n: self.tape.queue(device, n, self.clock * (n == 2)) for n in (1, 2, 3)}
        self.now, self.free, self.unreported = MS, {1: 0, 2: 0}, []
        self.thread.emit("clock_pair", clock=self.clock, time=0, ticks=DEVICE_EPOCH)

        self.thread.emit("scope_begin", depth=1, time=MS, name="train")
        persistent = self.launch()
        for step in range(steps):
            self.step(f"step {step}")
        self.report(len(self.unreported))
        self.operation(persistent, "persistent", 3, 2 * MS, self.now, 0)
        self.thread.emit("drained", time=self.now)
        self.spans["scopes", 1].append((MS, self.now, "train"))
        self.path = self.tape.write(path)

    def launch(self):
        start, self.now = self.now, self.now + self.random.randrange(2 * US, 60 * US)
        self.spans["calls", 0].append((start, self.now, "cuLaunchKernel"))
        return self.thread.launch(start, self.now)

    def operation(self, launch, name, number, start, end, flags):
        epoch, work = DEVICE_EPOCH * (number == 2), self.tape.work(name)
        queue = self.queues[number]
        self.thread.operation(launch, work, queue, start + epoch, end + epoch, flags=flags)
        if not flags:
            self.spans["queue", number].append((start, end, name))

    def report(self, count):
        for arguments in self.unreported[:count]:
            self.operation(*arguments)
        del self.unreported[:count]

    def step(self, name):
        begin = self.now
        self.thread.emit("scope_begin", depth=2, time=begin, name=name)
        for _ in range(100):
            launch, number = self.launch(), self.random.choice([1, 1, 2])
            start = max(self.now + 5 * US, self.free[number])
            self.free[number] = start + int(self.random.paretovariate(1.2) * 3 * US)
            flags = self.random.choices([0, ENCLOSES, INVALID], [50, 1, 1])[0]
            kernel = f"kernel {self.random.randrange(30)}"
            self.unreported.append((launch, kernel, number, start, self.free[number], flags))
        self.thread.emit("scope_end", depth=2, time=self.now)
        self.spans["scopes", 2].append((begin, self.now, name))
        self.thread.emit("mark", time=self.now, name="logged")
        self.spans["marks", 0].append((self.now, self.now, "logged"))
        self.thread.emit("present", time=self.now, name="window")
        self.spans["frames", "window"].append((self.now, self.now, None))
        self.samples.append((self.now, self.random.uniform(-9, 1)))
        self.thread.emit("plot", time=self.now, name="loss", value=self.samples[-1][1])
        self.report(self.random.randrange(len(self.unreported)))
        self.thread.emit("drained", time=self.now)


@pytest.fixture(scope="module")
def long_run(tmp_path_factory):
    return Run(tmp_path_factory.mktemp("index") / "run.tape", seed=1, steps=1200)


def assert_is_the_run(tracks, run, shift):
    assert set(tracks) == {*run.spans, ("plot", "loss")}
    for key, spans in run.spans.items():
        assert_sums_up(tracks[key], spans, shift)
    values = collections.defaultdict(list)
    for time, value in run.samples:
        values[time >> shift << shift].append(value)
    found = {b["start_ns"]: (b["count"], b["greatest"]) for b in tracks["plot", "loss"]["bins"]}
    assert found == {start: (len(v), pytest.approx(max(v))) for start, v in values.items()}


@pytest.mark.parametrize(("shift", "scanned"), [(17, 3), (26, 0), (29, 0), (40, 0)])
def test_levels_are_exact_from_the_index_or_from_the_records(long_run, shift, scanned):
    head, tracks = levels(long_run.path, shift)
    assert (head["segments_from_index"], head["segments_scanned"]) == (3 - scanned, scanned)
    assert_is_the_run(tracks, long_run, shift)


def test_the_index_lists_every_operation_in_a_hundredth_of_the_bytes(long_run):
    segments = lines(long_run.path, "--segments")
    size = long_run.path.stat().st_size
    assert sum(s["bytes"] for s in segments) == size
    assert sum(s["operations"] for s in segments) == 1200 * 100 + 1
    assert sum(s["index_bytes"] for s in segments) < size / 100


def test_a_damaged_index_block_costs_only_a_scan(long_run, tape):
    third = lines(long_run.path, "--segments")[2]
    data = bytearray(long_run.path.read_bytes())
    data[third["offset"] - 20] ^= 1
    tape.write_bytes(data)
    head, tracks = levels(tape, 27)
    assert (head["segments_from_index"], head["segments_scanned"]) == (2, 1)
    assert_is_the_run(tracks, long_run, 27)


def test_a_killed_writers_last_segment_is_scanned(long_run, tape):
    last = lines(long_run.path, "--segments")[-1]
    data = long_run.path.read_bytes()
    tape.write_bytes(data[: data.index(b"\x89GTAPE\r\n\1\0\5\0", last["offset"]) + 50])
    head, tracks = levels(tape, 27)
    assert (head["segments_from_index"], head["segments_scanned"]) == (2, 1)
    assert_is_the_run(tracks, long_run, 27)


@pytest.mark.parametrize("kept", sorted((ROOT / "tests/compat/tapes").glob("1-*.tape")))
def test_a_tape_with_no_index_gives_the_operations_of_its_export(kept, tape):
    shutil.copy(kept, tape)
    head, *tracks = lines(tape, "--levels", "1ms")
    assert head["segments_from_index"] == 0
    count, total = totals(t for t in tracks if t["track"] == "queue")
    busy = [
        o
        for o in operations(tape)
        if not {"encloses", "invalid", "shadow"} & set(o["flags"].split())
    ]
    replays = [o for o in dump(tape, "operation") if o["flags"] & FOR_NODES]
    if replays:  # each is one span, with the gaps between its nodes
        assert count == len(dump(tape, "operation")) < len(busy)
        assert total >= sum(o["duration_ns"] for o in busy)
    else:
        assert (count, total) == (len(busy), sum(o["duration_ns"] for o in busy))
    assert count


@pytest.mark.parametrize("flags", [[], ["--sample", "50%"], ["--keep", "2MB"]])
def test_the_collectors_index_agrees_with_a_scan_of_its_tape(tmp_path, flags):
    path = tmp_path / ("kept" if "--keep" in flags else "run.tape")
    burst = ["begin", "step", "launch", "gemm", 1000, "end", "noise", 1000, "sleep", 10]
    record(path, SCENES, "begin", "main", *burst * 150, flags=[*flags, "--buffer", "256MiB"])
    (coarse, *indexed), (fine, *scanned) = (lines(path, "--levels", w) for w in ("60s", "70us"))
    assert coarse["segments_from_index"] > fine["segments_from_index"]
    found, wanted = ({(t["track"], t["depth"]): totals([t]) for t in x} for x in (indexed, scanned))
    assert found == wanted
    assert {("queue", 0), ("calls", 0), ("scopes", 1), ("scopes", 2)} <= set(found)
