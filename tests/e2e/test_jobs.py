"""No answer depends on the number of threads, or on where batches and segments end."""

import contextlib
import json
import random
import resource
import sqlite3
from collections import Counter

import pytest
from support.harness import BUILD, ROOT, gputape, operations, report
from support.harness import run as command
from support.tapes import CUDA, UNKNOWN_COUNT, Tape

US, MS, SECOND = 10**3, 10**6, 10**9
WAYS = [(1, None), (2, None), (8, None), (1, 1), (4, 7), (3, 300)]  # jobs, and events in a batch


def read(*words, jobs=1, batch=None):
    env = {"GPUTAPE_BATCH_EVENTS": batch}
    return json.loads(gputape("report", "--json", "--jobs", jobs, *words, env=env).stdout)


def assert_same_in_every_way(*words):
    first = read(*words)
    for jobs, batch in WAYS[1:]:
        assert read(*words, jobs=jobs, batch=batch) == first, (jobs, batch)
    return first


class RandomRun:
    """Steps of random work, which reports in bursts. Some of it reports late, and some never."""

    def __init__(self, seed, steps=40, host="host", rank=None):
        self.random = random.Random(seed)
        self.tape = tape = Tape()
        tape.emit("property", key="host", value=host)
        process = tape.process(pid=100 + (rank or 0), host=host, rank=rank)
        self.threads = [tape.thread(process, tid) for tid in (100, 101)]
        device = tape.device(process, ordinal=rank or 0)
        self.clock = tape.define("clock", process=process, api=CUDA, valid_bits=64, period_ns=0.5)
        self.queues = [tape.queue(device, 1), tape.queue(device, 2, self.clock)]
        self.now, self.free_at, self.unreported = MS, [0, 0], []
        self.counts, self.totals, self.unfinished = Counter(), Counter(), 0
        self.drain()
        for step in range(steps):
            self.step(step)
        while self.unreported:
            self.now += SECOND // 2
            self.drain()
        self.threads[0].emit("process_end", time=self.now)

    def ticks(self, time):
        return 2 * time + 10**12

    def drain(self):
        main = self.threads[0]
        main.emit("clock_pair", clock=self.clock, time=self.now, ticks=self.ticks(self.now))
        for due, thread, launch, name, queue, start, end in self.unreported:
            if due <= self.now:
                times = map(self.ticks, (start, end)) if queue else (start, end)
                thread.operation(launch, self.tape.work(name), self.queues[queue], *times)
        self.unreported = [entry for entry in self.unreported if entry[0] > self.now]
        main.emit("watermark", api=CUDA, time=max(self.now - 50 * MS, 0))
        self.tape.emit("drained", time=self.now)

    def launch(self, thread):
        choose = self.random
        name, queue = f"kernel{choose.randrange(6)}", choose.randrange(2)
        count = choose.choices([1, 3], [9, 1])[0]
        promised = UNKNOWN_COUNT if count > 1 and choose.random() < 0.5 else count
        stack = self.tape.stack(("train", "train.py", choose.randrange(1, 5)))
        launch = thread.launch(self.now, self.now + 5 * US, operations=promised, stack=stack)
        self.now += choose.randrange(6 * US, 400 * US)
        delay = choose.choices([0, 200 * MS, 3 * SECOND, None], [300, 4, 2, 1])[0]
        if promised == UNKNOWN_COUNT:
            delay = 0
        if delay is None:
            self.unfinished += 1
            return
        for _ in range(count):
            start = max(self.now, self.free_at[queue])
            end = self.free_at[queue] = start + choose.randrange(US, 300 * US)
            self.unreported.append((end + delay, thread, launch, name, queue, start, end))
            self.counts[name] += 1
            self.totals[name] += end - start

    def step(self, number):
        main, helper = self.threads
        main.emit("scope_begin", depth=1, time=self.now, name=f"step {number}")
        main.emit("memory", time=self.now, address=4096 * (number % 7 + 1), bytes=1000 + number)
        for layer in range(3):
            main.emit("scope_begin", depth=2, time=self.now, name=f"layer{layer}")
            for _ in range(self.random.randrange(5, 15)):
                self.launch(helper if self.random.random() < 0.1 else main)
                if self.random.random() < 0.2:
                    self.drain()
            main.emit("scope_end", depth=2, time=self.now)
        done = max(self.now, *self.free_at) + US
        main.call("cuCtxSynchronize", "wait", self.now, done)
        main.emit("scope_end", depth=1, time=done)
        self.now = done + self.random.choices([US, 30 * MS, 2 * SECOND], [10, 10, 1])[0]
        self.drain()


def assert_has_the_work(answers, runs):
    kernels = answers["kernels"]
    assert {k["name"]: k["count"] for k in kernels} == sum((r.counts for r in runs), Counter())
    assert {k["name"]: k["total_ns"] for k in kernels} == sum((r.totals for r in runs), Counter())
    assert answers["health"]["unfinished"] == sum(run.unfinished for run in runs)


def segments_of(tape):
    return [json.loads(line) for line in gputape("dump", tape, "--segments").stdout.splitlines()]


@pytest.mark.parametrize("kept", sorted((ROOT / "tests/compat/tapes").glob("*.tape")))
def test_a_kept_tape_reads_the_same_in_every_way(kept):
    assert assert_same_in_every_way(kept, "--view=all")["health"]["operations"] > 0


@pytest.mark.parametrize("seed", range(6))
def test_a_random_run_reads_the_same_in_every_way_and_however_it_is_cut(tape, seed):
    run = RandomRun(seed)
    whole = assert_same_in_every_way(run.tape.write(tape), "--view=all")
    rows = operations(tape, "--jobs", 1)
    assert_has_the_work(whole, [run])
    assert whole["health"]["late"] > 0
    assert len(segments_of(tape)) == 1

    run.tape.write(tape, segment_ns=1)
    assert len(segments_of(tape)) > 100
    cut = assert_same_in_every_way(tape, "--view=all")
    assert cut == whole
    assert operations(tape, "--jobs", 4) == rows


def test_a_long_run_is_read_and_exported_the_same_on_many_threads(tape, tmp_path):
    """It has blocks and batches enough for every stage to run beside the others."""
    command(BUILD / "bench" / "training_tape", tape, 30_000)
    assert read(tape, "--view=all", jobs=8) == read(tape, "--view=all")
    for jobs in 1, 8:
        gputape("export", tape, "--jobs", jobs, "-o", tmp_path / f"{jobs}.db")
    with contextlib.closing(sqlite3.connect(tmp_path / "1.db")) as database:
        database.execute("ATTACH ? AS many", [str(tmp_path / "8.db")])
        for table in "operations", "calls", "scopes":
            rows = database.execute(f"SELECT * FROM main.{table}").fetchall()
            assert rows and rows == database.execute(f"SELECT * FROM many.{table}").fetchall()


def test_a_slice_reads_the_same_in_every_way(tape):
    run = RandomRun(10)
    run.tape.write(tape, segment_ns=20 * MS)
    stretch = ("--from", f"{run.now // 5}ns", "--to", f"{run.now // 2}ns", "--match", "kernel[12]")
    answers = assert_same_in_every_way(tape, "--view=all", *stretch)
    assert {kernel["name"] for kernel in answers["kernels"]} == {"kernel1", "kernel2"}


def test_hosts_read_apart_give_what_they_give_in_one_order(tmp_path):
    runs = [RandomRun(rank, 10, f"host{rank // 2}", rank) for rank in range(6)]
    for rank, run in enumerate(runs):
        run.tape.write(tmp_path / f"{rank}.tape", segment_ns=50 * MS)
    apart = assert_same_in_every_way(tmp_path)
    assert_has_the_work(apart, runs)
    # The view of memory needs one order of time.
    together = assert_same_in_every_way(tmp_path, "--view=all")
    for view in ("devices", "kernels", "tree", "ranks"):
        assert apart[view] == together[view], view


@pytest.mark.parametrize("stretch", [[], ["--from=1ms"], ["--to=100s"]])
def test_a_device_has_one_id_however_late_it_is_first_used(tmp_path, stretch):
    for host, starts in {"a": (3 * SECOND, 9 * SECOND), "b": (SECOND, 5 * SECOND)}.items():
        tape = Tape()
        main = tape.thread(tape.process(host=host, rank=int(host == "b")))
        for ordinal, start in enumerate(starts):
            tape.emit("drained", time=start)
            queue = tape.queue(tape.device(main.process, ordinal=ordinal))
            launch = main.launch(start, start + US)
            main.operation(launch, tape.work("kernel"), queue, start + US, start + MS)
        tape.write(tmp_path / f"{host}.tape", segment_ns=1)
    ids = [
        {(device["host"], device["ordinal"]): device["id"] for device in answers["devices"]}
        for answers in (report(tmp_path, *stretch), report(tmp_path, *stretch, "--view=all"))
    ]
    assert ids[0] == ids[1]
    assert sorted(ids[0].values()) == [0, 1, 2, 3]


@pytest.mark.parametrize("ranks_on_a_host", [1, 8, 400])
def test_400_ranks_are_read_within_256_open_files(tmp_path, ranks_on_a_host):
    runs = [RandomRun(rank, 1, f"host{rank // ranks_on_a_host}", rank) for rank in range(400)]
    for rank, run in enumerate(runs):
        run.tape.write(tmp_path / f"{rank}.tape")

    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))

    for views in ([], ["--view=all"]):
        answers = json.loads(gputape("report", "--json", tmp_path, *views, preexec_fn=limit).stdout)
        assert_has_the_work(answers, runs)


@pytest.mark.parametrize("harm", ["damaged", "cut"])
def test_a_harmed_segment_costs_only_its_own_work(tape, harm):
    RandomRun(20).tape.write(tape, segment_ns=100 * MS)
    segments, data = segments_of(tape), tape.read_bytes()
    whole = report(tape)["health"]["operations"]
    harmed = max(segments[1:-1], key=lambda segment: segment["operations"])
    start, end = harmed["offset"], harmed["offset"] + harmed["bytes"]
    rest = b"\xff" * (end - start - 100) if harm == "damaged" else b""
    tape.write_bytes(data[: start + 100] + rest + data[end:])
    health = assert_same_in_every_way(tape)["health"]
    assert health["operations"] == whole - harmed["operations"] < whole
    assert health["damaged_bytes"] > 0
    assert not health["clean"]


@pytest.mark.parametrize("jobs", ["0", "-1", "many", "1.5"])
def test_a_wrong_number_of_jobs_is_refused(tape, jobs):
    RandomRun(0, 1).tape.write(tape)
    assert "--jobs" in gputape("report", tape, f"--jobs={jobs}", status=2).stderr
