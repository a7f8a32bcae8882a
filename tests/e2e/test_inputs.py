"""What is read of the paths that a user gives, and that whatever is not is named."""

import gzip
import json
import resource
import shlex
import shutil
import sys

import pyarrow
import pytest
from support.harness import BUILD, GPUTAPE, gputape, record, report, run, start
from support.scenes import SCENES
from support.tapes import Tape
from support.traces import as_json, on_gpu, torch_trace

MS, SECOND, DAY = 10**6, 10**9, 86400 * 10**9
EPOCH = 1_800_000_000 * SECOND


def make(path, kernels, at=0, length=SECOND, workers=(None,), host="host", **properties):
    """A tape in which each worker runs so many kernels, spread over its length."""
    tape = Tape(EPOCH + at)
    for key, value in {"host": host, **properties}.items():
        tape.emit("property", key=key, value=str(value))
    for rank in workers:
        process = tape.process(host=host, rank=properties.get("rank") if rank is None else rank)
        thread, queue = tape.thread(process), tape.queue(tape.device(process), 0)
        for time in range(length, 0, -length // kernels)[:kernels][::-1]:
            thread.operation(thread.launch(time, time), tape.work("k"), queue, time, time + 9)
    path.parent.mkdir(parents=True, exist_ok=True)
    return tape.write(path)


def make_trace(path, kernels, rank=0, at=0, pid=70):
    trace = torch_trace([on_gpu("kernel", "k", 100 * n, 9, 0) for n in range(kernels)], rank=rank)
    trace["traceEvents"].append({"ph": "X", "cat": "cpu_op", "pid": pid, "tid": pid, "name": "op"})
    trace["traceEvents"][-1] |= {"ts": trace["traceEvents"][0]["ts"], "dur": 1}
    trace["traceEvents"].reverse()
    trace["baseTimeNanoseconds"] += at
    trace["distributedInfo"] = {"rank": rank, "world_size": 2}
    path.write_text(as_json(trace))
    return path


def read(*paths):
    """The count of operations, and health's notes."""
    health = report(*paths, "--view", "health")["health"]
    return health["operations"], " ".join(note["text"] for note in health["notes"])


def shell(command, cwd, **options):
    line = f'gputape() {{ {shlex.quote(str(GPUTAPE))} "$@"; }}; {command}'
    return run("bash", "-c", line, cwd=cwd, **options)


def python(code, *arguments, **options):
    prelude = "import gputape, sys; tape = gputape.open(sys.argv[1]); "
    env = {"PYTHONPATH": BUILD / "python"}
    return run(sys.executable, "-c", prelude + code, *arguments, env=env, **options).stdout


@pytest.mark.parametrize("name", ["run.tape", "run.json"])
@pytest.mark.parametrize(
    "command",
    [
        "gputape $do $f.gz",
        "gputape $do $f.zst",
        "gputape $do - < $f",
        "gputape $do - < $f.gz",
        "cat $f.zst | gputape $do -",
        "gputape $do <(cat $f)",
        "(head -c 1 $f.gz; sleep 0.1; tail -c +2 $f.gz) | gputape $do /dev/stdin",
        "mkfifo fifo; cat $f > fifo & gputape $do fifo",
    ],
)
def test_packed_and_piped_input_reads_as_the_file(tmp_path, name, command):
    content = (make if name == "run.tape" else make_trace)(tmp_path / name, 9).read_bytes()
    (tmp_path / f"{name}.gz").write_bytes(gzip.compress(content))
    (tmp_path / f"{name}.zst").write_bytes(pyarrow.compress(content, "zstd", asbytes=True))
    # A filtered tape is made in two passes.
    shell(command, tmp_path, env={"f": name, "do": "export --match k -o out.tape"})
    health = report(tmp_path / "out.tape")["health"]
    assert (health["operations"], health["clean"]) == (9, True)


def test_python_reads_a_pipe_again_and_again(tape):
    code = "print([len(list(tape.table('operations'))) for _ in range(2)])"
    with start("cat", make(tape, 9)) as cat:
        assert python(code, "-", stdin=cat.stdout) == "[9, 9]\n"


def test_a_cut_packed_tape_is_not_closed(tape):
    packed = gzip.compress(make(tape, 9).read_bytes(), 0)
    tape.write_bytes(packed[:-20])
    count, notes = read(tape)
    assert (count, "not closed" in notes) == (9, True)


def cap():
    resource.setrlimit(resource.RLIMIT_AS, (400 << 20, 400 << 20))
    resource.setrlimit(resource.RLIMIT_FSIZE, (200 << 20, 200 << 20))
    resource.setrlimit(resource.RLIMIT_CPU, (20, 20))


EVENT = '{"ph":"X","cat":"kernel","name":"k","ts":5,"dur":1},'
ENDLESS = {
    "yes": "40 MiB of it are not a tape",
    "cat run.tape /dev/zero": "40 MiB of it are not a tape",
    "cat run.tape /dev/zero | gzip -1": "40 MiB of it are not a tape",
    "yes '['": "limit of 128",
    "printf '{\"a\":['; yes 1234567,": "first 64 MiB hold no events",
    f"printf '[{EVENT}\"'; yes | tr -d '\\n'": "limit of 4 MiB",
}


@pytest.mark.parametrize("source", ENDLESS)
def test_an_endless_pipe_is_refused_at_a_limit(tmp_path, source):
    make(tmp_path / "run.tape", 9)
    result = shell(f"({source}) | gputape report -", tmp_path, status=2, preexec_fn=cap)
    assert ENDLESS[source] in result.stderr


def test_a_file_that_unpacks_without_end_is_refused(tmp_path):
    def pack(text):
        return pyarrow.compress(text.encode(), "zstd", asbytes=True)

    bomb = tmp_path / "bomb.json.zst"
    bomb.write_bytes(pack("[" + EVENT) + pack(f'{{"other":"{"x" * 9999}"}},' * 1000) * 1000)
    assert "300 times" in gputape("report", bomb, status=2, preexec_fn=cap).stderr


def test_an_archive_is_not_taken_for_its_first_tape(tmp_path):
    make(tmp_path / "job" / "a.tape", 9)
    archive = shutil.make_archive(str(tmp_path / "job"), "gztar", tmp_path / "job")
    assert "tar archive" in gputape("report", archive, status=2).stderr


def test_subfolders_and_packed_tapes_are_read_and_the_rest_is_named(tmp_path):
    make(tmp_path / "0.tape", 1)
    make(tmp_path / "node0" / "deep" / "1.tape", 20)
    plain = make(tmp_path / "node1" / "2.tape", 300)
    plain.with_suffix(".tape.gz").write_bytes(gzip.compress(plain.read_bytes()))
    (tmp_path / "node0" / "circle").symlink_to(tmp_path)
    for name in ("train.log", "config.json", "more.tar.gz"):
        (tmp_path / name).write_text("{}")
    count, notes = read(tmp_path)
    assert count == 321
    assert all(name in notes for name in ("train.log", "config.json", "more.tar.gz", "2.tape"))
    plain.unlink()
    assert read(tmp_path)[0] == 321
    gputape("report", tmp_path, "--strict")


@pytest.mark.parametrize(
    "content", ['{"lr": 1}', '[{"a": 1}]', "// no\n{}", '{"a": 1}\n{"a": 2}', ""]
)
def test_other_json_in_a_folder_of_traces_is_passed_over(tmp_path, content):
    for rank in (0, 1):
        make_trace(tmp_path / f"rank{rank}.json", 4, rank)
    (tmp_path / "config.json").write_text(content)
    gputape("export", tmp_path / "rank0.json", "-o", tmp_path / "ours.json")
    count, notes = read(tmp_path)
    assert (count, "config.json" in notes, "ours.json" in notes) == (8, True, True)
    gputape("report", tmp_path, "--strict")


def test_a_broken_recording_in_a_folder_does_not_pass(tmp_path):
    make_trace(tmp_path / "rank0.json", 4)
    broken = make_trace(tmp_path / "rank1.json", 4, 1)
    broken.write_text(
        broken.read_text().replace('"dur"', '"dur" 1', 4).replace('"dur" 1', '"dur"', 3)
    )
    assert "rank1.json" in gputape("report", tmp_path, status=2).stderr
    make(tmp_path / "job" / "0.tape", 3)
    (tmp_path / "job" / "1.tape").write_bytes(bytes(999))
    assert "1.tape" in gputape("report", tmp_path / "job", "--strict", status=1).stdout


def test_no_rank_vanishes_beside_a_converted_one(tmp_path):
    first = make_trace(tmp_path / "rank0.json", 4)
    make_trace(tmp_path / "rank1.json", 30, 1)
    gputape("export", first, "-o", tmp_path / "rank0.tape")
    count, notes = read(tmp_path)
    assert (count, "rank0.tape" in notes) == (34, True)
    first.unlink()
    assert read(tmp_path) == (34, read(tmp_path / "rank0.tape", tmp_path / "rank1.json")[1])


def test_exports_count_once_when_their_sources_have_gone(tmp_path):
    sources = [make(tmp_path / f"{rank}.tape", 10, rank=rank) for rank in (0, 1)]
    gputape("export", *sources, "-o", tmp_path / "all.tape")
    gputape("export", *sources, "--to", "500ms", "-o", tmp_path / "a-slice.tape")
    for source in sources:
        assert read(tmp_path)[0] == 20
        source.unlink()
    assert read(tmp_path)[0] == 20


def test_a_flight_recorder_s_segments_read_as_one_tape_on_every_route(tmp_path):
    kept = tmp_path / "kept"
    record(f"{kept}/", SCENES, "launch", "gemm", 100000, flags=["--keep", "256KB"])
    segments = sorted(kept.glob("*.segment"))
    count = read(kept)[0]
    assert read(segments[-1])[0] < count == read(*segments[::-1])[0]
    assert python("print(len(list(tape.table('operations'))))", kept) == f"{count}\n"
    make(kept / "saved" / "001" / "stretch.tape", 5)
    assert read(kept)[0] == count


def test_a_restarted_flight_recorder_is_read_without_its_first_run(tmp_path):
    for count in (100, 7):
        record(tmp_path, SCENES, "launch", "gemm", count, flags=["--keep", "30s"])
    count, notes = read(tmp_path)
    assert (count, "earlier runs" in notes) == (7, True)


def test_two_runs_of_a_launcher_are_not_added_up(tmp_path):
    launcher = 'for r in 0 1; do RANK=$r WORLD_SIZE=2 "$0" launch gemm $1 & done; wait'
    for count in (100, 7):
        record(tmp_path, "sh", "-c", launcher, SCENES, count)
    count, notes = read(tmp_path)
    assert (count, "Left out 1 tape of earlier runs" in notes) == (14, True)
    count, notes = read(*tmp_path.iterdir())
    assert (count, "earlier run" in notes) == (214, True)


def ranks(count, at, kernels, **properties):
    return [dict(kernels=kernels, at=at + r * MS, rank=r, **properties) for r in range(count)]


RUNS = {
    "a larger run before": (ranks(4, 0, 100) + ranks(2, 9 * SECOND, 7), 14),
    "a larger run that says so": (ranks(4, 0, 100, ranks=4)[2:] + ranks(2, 5 * MS, 7, ranks=2), 14),
    "a smaller run before": (ranks(2, 0, 100) + ranks(4, 9 * SECOND, 7), 28),
    "other hosts": (ranks(2, 0, 100, host="a") + ranks(2, 9 * SECOND, 7, host="b"), 14),
    "a launcher on each of two nodes, twice": (
        [
            {
                "kernels": kernels,
                "at": at + node * MS,
                "host": node,
                "workers": (2 * node, 2 * node + 1),
            }
            for at, kernels in ((0, 100), (9 * SECOND, 7))
            for node in (0, 1)
        ],
        28,
    ),
    "a launcher in a batch script, twice": (
        [
            {"kernels": n, "at": at, "rank": 0, "workers": (0, 1)}
            for at, n in ((0, 100), (9 * SECOND, 7))
        ],
        14,
    ),
    "a year apart": ([{"kernels": 100}, {"kernels": 7, "at": 365 * DAY}], 7),
    "one long run": ([{"kernels": 100, "length": 3 * DAY}, {"kernels": 7, "at": 2 * DAY}], 107),
    "one rank after another": (
        [{"kernels": 7, "at": r * 9 * SECOND, "rank": r} for r in range(3)],
        21,
    ),
    "local ranks of two hosts": (ranks(2, 0, 100, host="a") + ranks(2, MS, 7, host="b"), 214),
    "the stages of a script": (
        [{"kernels": 7, "at": n * 9 * SECOND, "rank": 0} for n in range(2)],
        14,
    ),
}


@pytest.mark.parametrize("case", RUNS)
def test_only_the_latest_run_is_read(tmp_path, case):
    tapes, expected = RUNS[case]
    for number, tape in enumerate(tapes):
        make(tmp_path / f"{number}.tape", **{**tape, "host": str(tape.get("host", "host"))})
    everything = sum(tape["kernels"] * len(tape.get("workers", [0])) for tape in tapes)
    count, notes = read(tmp_path)
    assert (count, "earlier runs" in notes) == (expected, expected < everything)


@pytest.mark.parametrize(
    ("later", "pid", "expected"), [(365 * DAY, 70, 14), (SECOND, 80, 14), (SECOND, 70, 114)]
)
def test_traces_of_an_earlier_run_are_left_out_but_not_earlier_windows(
    tmp_path, later, pid, expected
):
    for rank in (0, 1):
        make_trace(tmp_path / f"old{rank}.json", 50, rank, pid=70 + rank)
        make_trace(tmp_path / f"new{rank}.json", 7, rank, later, pid + rank)
    assert read(tmp_path)[0] == expected


def test_equal_events_a_year_apart_are_no_copy(tmp_path):
    make_trace(tmp_path / "a.json", 7)
    latest = make_trace(tmp_path / "b.json", 7, at=365 * DAY)
    assert [tape["path"] for tape in report(tmp_path)["health"]["tapes"]] == [str(latest)]


def test_only_the_command_raises_its_limit_of_open_files(tmp_path):
    for number in range(40):
        make(tmp_path / f"{number}.tape", 1)

    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (30, 1000))

    health = json.loads(gputape("report", tmp_path, "--json", preexec_fn=limit).stdout)["health"]
    assert health["operations"] == 40
    code = """import gputape, resource, sys
try: gputape.open(sys.argv[1])
except gputape.Error as error: print(resource.getrlimit(resource.RLIMIT_NOFILE), error)"""
    env = {"PYTHONPATH": BUILD / "python"}
    said = run(sys.executable, "-c", code, tmp_path, env=env, preexec_fn=limit).stdout
    assert (said.startswith("(30, 1000)"), "ulimit -n" in said) == (True, True)
