"""Figures that must not depend on pauses, on the order or form of inputs, or on how much is in
flight."""

import os
import shlex
import signal

import pytest
from support.harness import GPUTAPE, gputape, operations, record, report, run
from support.scenes import SCENES, playing
from support.simulation import ENCLOSES, MS, SCRIPT, SECOND, US, Program
from support.tapes import CUDA, Tape


def sparse(program, count):
    """A kernel of 1 ms in every 20 ms."""
    for _ in range(count):
        program.kernel("k", MS, line=1)
        program.pause(20 * MS - 4 * US)


def sampled(path, delay=0, **process):
    program = Program(**process)
    program.tape.emit("property", key="sample", value="0.1")
    program.pause(delay)
    for _ in range(10):
        sparse(program, 5)
        program.tape.emit("gap", reason="paused", time=program.now)
        program.pause(900 * MS)
        program.tape.emit("gap", reason="paused", time=program.now, closes=1)
    return program.write(path)


def test_paused_time_is_left_out_of_use(tape):
    result = report(sampled(tape))
    (device,) = result["devices"]
    assert device["busy_share"] == pytest.approx(0.05, abs=0.002)
    assert device["unrecorded_ns"] == pytest.approx(9 * 900 * MS, rel=0.0001)
    gaps_ns = device["idle_ns"] + device["unrecorded_ns"]
    assert sum(row["total_ns"] for row in result["idle"]) == gaps_ns


def test_a_pause_is_only_its_own_tape_s(tmp_path):
    steady = Program(host="other")
    sparse(steady, 400)
    tapes = steady.write(tmp_path / "a"), sampled(tmp_path / "b")
    gputape("export", *tapes, "-o", tmp_path / "merged.tape")
    for sources in (tapes, [tmp_path / "merged.tape"]):
        other, own = report(*sources)["devices"]
        assert (other["idle_ns"], other["unrecorded_ns"]) == (399 * 19 * MS, 0)
        assert own["busy_share"] == pytest.approx(0.05, abs=0.002)


def test_a_merge_of_sampled_ranks_is_scaled_as_they_are(tmp_path):
    tapes = [sampled(tmp_path / host, 330 * MS * n, host=host) for n, host in enumerate("abc")]
    gputape("export", *tapes, "-o", tmp_path / "merged.tape")
    assert report(tmp_path / "merged.tape")["estimates"] == report(*tapes)["estimates"] != []


def test_processes_that_run_in_turn_do_not_add_up_in_the_peak(tape, tmp_path):
    maker = Tape()
    for turn in range(3):
        program = Program(maker, uuid="shared", pid=turn + 1)
        program.pause(turn * SECOND)
        program.memory("allocate", 0x1000, 1 << 30, line=4)
        program.thread.emit("process_end", time=program.now + MS)
    gputape("export", maker.write(tape), "-o", tmp_path / "copy.tape")
    for source in (tape, tmp_path / "copy.tape"):
        (row,) = report(source, "--view", "memory")["memory"]
        assert (row["peak_bytes"], row["never_freed_bytes"]) == (1 << 30, 3 << 30)


def test_time_between_two_runs_of_a_range_is_left_out_of_use(tape):
    program = Program()
    program.tape.emit("property", key="range", value="step")
    for _ in range(5):
        with program.scope("step"):
            program.kernel("k", MS)
        program.pause(SECOND)
    assert report(program.write(tape))["devices"][0]["busy_share"] == 1


def test_totals_are_summed_over_ranks(tmp_path):
    for rank, count in enumerate((100, 7)):
        ranks = {"RANK": rank, "WORLD_SIZE": 2}
        steps = ("launch", "k", count, "wait", "trigger", "asked", "sleep", 50)
        record(f"{tmp_path}/job/", SCENES, *steps, flags=["-q", "--keep", "30s"], env=ranks)
    gputape("export", tmp_path / "job", "-o", tmp_path / "merged.tape")
    for source in ("job", "merged.tape"):
        assert [row["count"] for row in report(tmp_path / source)["totals"]] == [107]


def test_tracing_s_cost_follows_each_process_s_own_recording(tmp_path):
    def launches(path, cost_ns):
        program = Program(host=path.name)
        program.tape.emit("property", key="cost.cuda.launch", value=f"{cost_ns} 0")
        program.kernel("k", US)
        for _ in range(100):
            program.pause(100 * US)
            program.kernel("k", US)
        return program.write(path)

    def tracing_ns(*tapes):
        return sum(row["tracing_ns"] for row in report(*tapes)["idle"])

    ours, theirs = launches(tmp_path / "ours", 2 * US), launches(tmp_path / "theirs", 5 * US)
    gputape("export", ours, theirs, "-o", tmp_path / "merged.tape")
    for tapes in ((ours, theirs), (theirs, ours), (tmp_path / "merged.tape",)):
        assert tracing_ns(*tapes) == 100 * (2 + 5) * US


def test_devices_of_traces_with_no_host_stay_apart_in_a_merge(tmp_path):
    for name in "ab":
        program = Program(host="")
        program.kernel("k", MS)
        program.write(tmp_path / name)
    gputape("export", tmp_path / "a", tmp_path / "b", "-o", tmp_path / "merged.tape")
    assert [row["busy_ns"] for row in report(tmp_path / "merged.tape")["devices"]] == [MS, MS]


def test_devices_keep_their_ids_when_a_trace_is_converted(tape, tmp_path):
    """The first device to report is the last to begin."""
    maker = Tape()
    thread = maker.thread(maker.process())
    for ordinal in range(3):
        maker.emit("drained", time=ordinal * SECOND)
        queue = maker.queue(maker.device(thread.process, ordinal=ordinal))
        thread.operation(0, maker.work("k"), queue, (9 - ordinal) * SECOND, 10 * SECOND)
        thread.emit("mark", name="reported", time=ordinal * SECOND)
    gputape("export", maker.write(tape), "-o", tmp_path / "copy.tape")
    devices = report(tmp_path / "copy.tape")["devices"]
    assert [(row["id"], row["ordinal"]) for row in devices] == [(0, 0), (1, 1), (2, 2)]


@pytest.fixture
def stepped(tape):
    program = Program()
    for step in range(30):
        with program.scope(f"step {step}"):
            with program.scope("model"), program.scope("f(a/b)"):
                program.kernel("heavy", 3 * MS)
            with program.scope("loss"):
                program.kernel("alpha", US)
            program.wait()
    return program.write(tape)


@pytest.mark.parametrize(
    ("pattern", "names"),
    [
        ("step N/model", {"heavy": 30}),
        ("step N", {"heavy": 30, "alpha": 30}),
        ("step 7/loss", {"alpha": 1}),
        ("^step [0-4]/(model|none)$", {"heavy": 5}),
        ("step N/loss/heavy", {}),
        ("model/step N", {}),
    ],
)
def test_a_path_matches(stepped, pattern, names):
    rows = report(stepped, "--match", pattern)["kernels"]
    assert {row["name"]: row["count"] for row in rows} == names


def test_every_path_that_the_tree_prints_matches_its_own_operations(stepped):
    for row in report(stepped)["tree"]:
        assert report(stepped, "--match", row["path"])["health"]["operations"] == row["operations"]


def test_a_filtered_tape_reads_as_its_source_does_with_the_filter(stepped, tmp_path):
    part, copy = tmp_path / "part.tape", tmp_path / "copy.tape"
    gputape("export", stepped, "--match", "alpha", "-o", part)
    gputape("export", part, "-o", copy)
    views = ("--view", "devices,idle,advice")
    expected = gputape("report", stepped, "--match", "alpha", *views).stdout
    assert "None with --match" in expected
    for tape in (part, copy):
        assert gputape("report", tape, *views).stdout == expected
        assert "match 'alpha'" in report(tape)["health"]["notes"][0]["text"]
        assert "match 'alpha'" in gputape("diff", stepped, tape).stdout


def test_a_sliced_tape_says_that_its_memory_is_partial(tape, tmp_path):
    program = Program()
    for address in (1, 2):
        program.memory("allocate", address, 1 << 20)
        program.pause(SECOND)
    gputape("export", program.write(tape), "--from", "1.5s", "-o", tmp_path / "part.tape")
    assert "in this stretch" in gputape("report", tmp_path / "part.tape", "--view", "memory").stdout


def tree_names(tape, *flags):
    lines = gputape("report", tape, "--view", "tree", *flags).stdout.splitlines()
    return [line.split()[-1] for line in lines[2:] if "%" in line and "launched" not in line]


def test_the_tree_shows_the_longest_rows(tape):
    program = Program()
    with program.scope("model"):
        program.kernel("gemm", 87 * MS)
        program.kernel("speck", US)
    program.kernel("unscoped", 13 * MS)
    program.write(tape)
    assert tree_names(tape) == ["model", "gemm", "speck", "unscoped"]
    assert tree_names(tape, "--top", 3) == ["model", "gemm", "unscoped"]


def test_rows_under_hidden_frames_come_longest_first(tape):
    program = Program()
    torch = "/v/site-packages/torch/nn/functional.py"
    for name, function, milliseconds in ("a", "f", 6), ("c", "f", 1), ("b", "g", 5):
        program.kernel(name, milliseconds * MS, [("main", SCRIPT, 1), (function, torch, 2)])
    assert tree_names(program.write(tape), "--by", "stack")[1:] == ["a", "b", "c"]


def test_a_labelled_pass_is_listed_once(tape):
    program = Program()
    launch = program.launch(operations=3)
    for part, (name, kind) in enumerate([("sky", "zone"), ("sky", "pass"), ("quad", "draw")], 1):
        work, flags = program.tape.work(name, kind), ENCLOSES * (kind != "draw")
        times = program.now, program.now + MS
        nesting = {"part": part, "parent": part - 1, "flags": flags}
        program.thread.operation(launch, work, program.queue, *times, **nesting)
    result = report(program.write(tape))
    assert {(row["kind"], row["name"]) for row in result["passes"]} == {
        ("pass", "sky"),
        ("draw", "quad"),
    }
    assert [row["path"] for row in result["tree"]] == ["sky", "sky/quad"]


def test_any_number_of_overdue_launches_is_joined(tape):
    count, maker = 140_000, Tape()
    thread = maker.thread(maker.process())
    queue, work = maker.queue(maker.device(thread.process)), maker.work("k")
    launches = [thread.launch(SECOND + n, SECOND + n + 1) for n in range(count)]
    for second in range(2, 60):
        maker.emit("drained", time=second * SECOND)
    for n, launch in enumerate(launches):
        thread.operation(launch, work, queue, 60 * SECOND + n * US, 60 * SECOND + n * US + 100)
    health = report(maker.write(tape), "--view", "health")["health"]
    assert [health[key] for key in ("operations", "unfinished", "unlinked")] == [count, 0, 0]


def test_a_kernel_of_a_minute_is_busy_time_beside_other_queues(tape):
    maker = Tape()
    thread = maker.thread(maker.process())
    device, work = maker.device(thread.process), maker.work("k")
    long = thread.launch(SECOND, SECOND + US)
    for second in range(2, 61):
        now = second * SECOND
        thread.operation(thread.launch(now, now + US), work, maker.queue(device, 2), now, now + MS)
        thread.emit("watermark", api=CUDA, time=SECOND)
        maker.emit("drained", time=now + 2 * MS)
    thread.operation(long, work, maker.queue(device, 1), SECOND, 61 * SECOND)
    result = report(maker.write(tape))
    assert (result["health"]["late"], result["devices"][0]["busy_ns"]) == (0, 60 * SECOND)


def test_more_processes_than_are_let_in_at_once_are_in_order(tape):
    """They begin while the recorder is stopped, as when it gets no processor time."""
    each = f"{shlex.quote(str(SCENES))} launch k 5 wait"
    script = f"echo up; read _; for _ in $(seq 600); do {each} & done; wait; echo done; read _"
    flags = ("-q", "--buffer", "1M", "-o", tape)
    with playing(GPUTAPE, "record", *flags, "--", "sh", "-c", script) as recorder:
        assert recorder.stdout.readline() == "up\n"
        os.kill(recorder.pid, signal.SIGSTOP)
        print(file=recorder.stdin, flush=True)
        assert recorder.stdout.readline() == "done\n"
        os.kill(recorder.pid, signal.SIGCONT)
        recorder.communicate("\n")
    health = report(tape, "--view", "health")["health"]
    assert (health["operations"], health["late"]) == (3000, 0)


def test_a_command_recorded_from_inside_is_quoted(tape):
    words = [str(SCENES), "start", str(tape), "launch", "it's $(true); `x` *", "1", "wait"]
    words += ["stop", "0", "5000"]
    run(*words)
    assert shlex.split(report(tape)["health"]["command"]) == words
    assert len(operations(tape)) == 1
