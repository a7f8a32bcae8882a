"""The report's first views, and how it looks, on tapes with known contents."""

import json
import os
import pty
import random
import re
import statistics
import subprocess
import unicodedata

import pytest
from support.harness import BUILD, GPUTAPE, environment, gputape, need, record, report, run
from support.simulation import (
    AUTOTUNE,
    DEVICE,
    ENCLOSES,
    KERNEL,
    MS,
    PAGEABLE,
    PINNED,
    SECOND,
    US,
    Program,
    at,
)

HOSTILE = 'a"b\\c\x1b[31m\x9b\n</script>=1+1\u202e\udcff'


def text(*arguments, width=200, **options):
    return gputape("report", *arguments, env={"COLUMNS": width}, **options).stdout


@pytest.fixture(scope="module")
def training(tmp_path_factory):
    path = tmp_path_factory.mktemp("training") / "run.tape"
    run(need(BUILD / "bench" / "training_tape"), path, 4000)
    return path


def test_kernels_have_exact_totals_and_close_quantiles(tape):
    program, durations = Program(), random.Random(1).sample(range(US, 10 * MS), 1000)
    for duration in durations:
        program.kernel("varied", duration, line=3)
    program.kernel("long", 100 * SECOND)
    first, second = report(program.write(tape))["kernels"]
    assert (first["name"], first["count"], first["total_ns"]) == ("long", 1, 100 * SECOND)
    assert (second["count"], second["total_ns"], second["line"]) == (1000, sum(durations), at(3))
    assert (second["min_ns"], second["max_ns"]) == (min(durations), max(durations))
    assert second["mean_ns"] == sum(durations) // 1000
    assert second["median_ns"] == pytest.approx(sorted(durations)[499], rel=0.01)
    assert second["p99_ns"] == pytest.approx(sorted(durations)[989], rel=0.01)
    assert second["deviation_ns"] == pytest.approx(statistics.stdev(durations), abs=1)
    assert first["share"] + second["share"] == pytest.approx(1)


def test_variants_split_a_name_by_code_grid_and_block(tape):
    program = Program()
    for duration, work in enumerate(
        [{}, {"shared_bytes": 64}, {"code": "b"}, {"grid_x": 9}, {"block_x": 9}], 1
    ):
        program.kernel("k", duration * MS, **{"code": "a", "grid_x": 2, "block_x": 4, **work})
    (kernel,) = report(program.write(tape))["kernels"]
    variants = [(v["code"], v["grid"][0], v["block"][0], v["count"]) for v in kernel["variants"]]
    assert variants == [("a", 2, 9, 1), ("a", 9, 4, 1), ("a", 2, 4, 2), ("b", 2, 4, 1)]
    assert "grid 9, block 4, code a" in text(tape, "--full")


def test_counters_are_columns(tape):
    program = Program()
    for waves in (100, 300):
        program.kernel("counted", MS, counters={"SQ_WAVES": waves})
    program.kernel("counted", MS)
    (kernel,) = report(program.write(tape))["kernels"]
    assert kernel["counters"] == [{"name": "SQ_WAVES", "count": 2, "total": 400, "mean": 200}]
    assert re.search(r"SQ_WAVES\n.*counted +200\n", text(tape))


def test_a_launch_s_metadata_goes_with_its_kernel_and_autotuning_is_set_apart(tape):
    program = Program()
    with program.scope("autotune", AUTOTUNE):
        for _ in range(5):
            program.kernel("matmul", 9 * MS, line=1)
    for _ in range(2):
        with program.scope("matmul M=64", KERNEL, flops=4e9, bytes=1e6, num_warps=4, dtype="f16"):
            program.kernel("matmul", MS, line=1)
    (kernel,) = report(program.write(tape))["kernels"]
    assert report(tape, "--view", "lines")["lines"][0]["total_ns"] == 2 * MS
    assert (kernel["count"], kernel["total_ns"]) == (2, 2 * MS)
    assert (kernel["autotuning_count"], kernel["autotuning_ns"]) == (5, 45 * MS)
    assert (kernel["flops_per_second"], kernel["bytes_per_second"]) == (4e12, 1e9)
    (variant,) = kernel["variants"]
    assert variant["launch_name"] == "matmul M=64"
    assert variant["attributes"] == {"num_warps": 4, "dtype": "f16"}
    for expected in ("4.00 TFLOP/s", "1.00 GB/s", "num_warps 4", "autotuning, which ran 5 times"):
        assert expected in text(tape, "--full")


def test_copies_have_bandwidth_by_direction(tape):
    program = Program()
    program.copy(PAGEABLE, DEVICE, 10**7, 2 * MS)
    program.copy(PAGEABLE, DEVICE, 3 * 10**7, 2 * MS)
    program.copy(DEVICE, PINNED, 10**6, 50 * US)
    rows = [
        (row["source"], row["destination"], row["count"], row["bytes"], row["bytes_per_second"])
        for row in report(program.write(tape))["copies"]
    ]
    assert rows == [
        ("pageable", "device", 2, 4 * 10**7, 1e10),
        ("device", "pinned", 1, 10**6, 2e10),
    ]


def test_overlapping_kernels_are_all_shown_and_busy_time_counts_once(tape):
    program = Program()
    thread, queue = program.thread, program.queue
    launch = thread.launch(1, 2, operations=5)
    frame = program.tape.work("frame", "pass")
    thread.operation(launch, frame, queue, 50, 2000, flags=ENCLOSES, part=1)
    for start, end in [(100, 400), (300, 600), (350, 380), (1000, 1100)]:
        thread.operation(launch, program.tape.work("k"), queue, start, end, parent=1)
    result = report(program.write(tape))
    assert [(k["count"], k["total_ns"]) for k in result["kernels"]] == [(4, 730)]
    assert [(d["busy_ns"], d["idle_ns"]) for d in result["devices"]] == [(600, 400)]
    assert [(p["name"], p["total_ns"]) for p in result["passes"]] == [("frame", 1950)]
    assert [row["path"] for row in result["tree"]] == ["frame", "frame/k"]


def test_early_and_zero_times_keep_their_links_and_are_counted(tape):
    program = Program()
    for i in range(200):
        launch, start = program.launch(line=7), program.now - 9 * US
        times = (0, 0) if i % 100 == 50 else (start, start + US)
        program.thread.operation(launch, program.tape.work("k"), program.queue, *times)
    result = report(program.write(tape))
    health, (kernel,) = result["health"], result["kernels"]
    assert (health["early"], health["invalid"], health["unlinked"]) == (198, 2, 0)
    assert (kernel["count"], kernel["invalid"], kernel["total_ns"]) == (200, 2, 198 * US)
    assert (kernel["min_ns"], kernel["line"]) == (US, at(7))
    assert health["clean"]
    assert "2 invalid" in gputape("report", tape, "--strict", status=1).stdout


def test_withheld_work_names_the_vendor_s_library(tape):
    program = Program()
    program.set("cuda.library", "/opt/vendor/libcupti.so.13")
    program.kernel("k", US)
    for _ in range(3):
        program.launch()
    health = report(program.write(tape))["health"]
    assert (health["launches"], health["operations"], health["unfinished"]) == (4, 1, 3)
    assert re.search(r"3 cuda launches .* /opt/vendor/libcupti.so.13 lost", text(tape, width=999))
    assert "3 cuda launches" in gputape("report", tape, "--view", "kernels").stderr
    gputape("report", tape, "--strict", status=1)


def test_health_tells_of_notes_tallies_gaps_ranks_and_versions(tape):
    first = Program(rank=0, host="a")
    for program in (first, Program(first.tape, rank=1), Program(first.tape, rank=3)):
        program.kernel("k", US)
    first.set("cuda.version", "13.0")
    first.set("package.torch", "2.11")
    first.thread.emit("note", level=1, text="Counters need permission.")
    first.thread.emit("tally", name="records that found no room", lost=1, count=1234)
    first.thread.emit("tally", name="frames skipped", count=2)
    first.thread.emit("gap", reason="paused", time=2 * SECOND)
    first.thread.emit("gap", reason="paused", time=5 * SECOND, closes=1)
    health = report(first.write(tape))["health"]
    assert (health["dropped"], health["clean"]) == (1234, False)
    assert [(gap["reason"], gap["total_ns"]) for gap in health["gaps"]] == [("paused", 3 * SECOND)]
    assert {"level": "warning", "text": "Counters need permission."} in health["notes"]
    shown = text(tape, "--full")
    for expected in ("ranks 0-1, 3", "cuda 13.0", "torch 2.11", "frames skipped", "1,234 dropped"):
        assert expected in shown
    assert "Not recorded for 3.00 s" in shown


def test_a_cut_tape_says_so(training, tape):
    tape.write_bytes(training.read_bytes()[:-20])
    assert not report(tape)["health"]["clean"]
    assert "not closed" in text(tape)
    gputape("report", tape, "--strict", status=1)
    gputape("report", training, "--strict")


def test_a_run_with_no_gpu_work_says_why_that_may_be(tape):
    summary = record(tape, "true").stderr
    assert "No GPU work was recorded" in summary and "gputape doctor" in summary
    result = report(tape)
    assert (result["devices"], result["kernels"], result["health"]["clean"]) == ([], [], True)
    failed = record(tape.with_name("it's"), "sh", "-c", "exit 3", status=3).stderr
    assert "status 3" in " ".join(failed.split()) and "it'\\''s'" in failed


def test_views_with_no_data_say_what_to_record(tape):
    program = Program()
    program.kernel("k", US)
    program.write(tape)
    hints = {"lines": "--stacks", "tree": "NVTX", "memory": "gputape record", "steps": "three"}
    for view, hint in hints.items():
        assert hint in text(tape, "--view", view)
        assert report(tape, "--view", view)[view] == []


def test_from_to_and_match_choose_operations(tape):
    program = Program()
    for name in ("first", "second", "third"):
        with program.scope(f"in_{name}"):
            program.kernel(name, MS)
        program.pause(SECOND)
    program.write(tape)

    def names(*flags):
        return sorted(kernel["name"] for kernel in report(tape, *flags)["kernels"])

    assert names("--from", "1.5s") == ["second", "third"]
    assert names("--from=1.5s", "--to", "2500ms") == ["second"]
    assert names("--match", "^third|in_first") == ["first", "third"]
    assert "matches --match" in text(tape, "--match", "fourth")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--view", "kernel"], "did you mean 'kernels'"),
        (["--view", ""], "unknown view"),
        (["--jsno"], "did you mean '--json'"),
        (["--from", "soon"], "not a duration"),
        (["--from", "2s", "--to", "1s"], "later than"),
        (["--match", "("], "("),
        (["--top", "-1"], "--top takes"),
        (["--by", "line"], "'scope' or 'stack'"),
        (["missing.tape"], "missing.tape"),
        ([__file__], "test_report.py"),
    ],
)
def test_bad_usage_gets_one_line(training, flags, cause):
    result = gputape("report", training, *flags, status=2)
    assert result.stdout == "" and cause in result.stderr and result.stderr.count("\n") == 1


def test_a_full_disk_is_an_error(training):
    with open("/dev/full", "w") as full:
        command = [GPUTAPE, "report", training]
        result = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert result.returncode == 2 and "No space" in result.stderr


def test_names_stay_text(tape):
    program = Program(host=HOSTILE, command=HOSTILE)
    program.thread.emit("note", level=1, text=HOSTILE)
    stack = [(HOSTILE, HOSTILE, 1, HOSTILE)]
    for _ in range(50):
        with program.scope(HOSTILE, **{HOSTILE: 1}):
            program.memory("allocate", 1, 10, line=stack)
            program.kernel(HOSTILE, US, line=stack, counters={HOSTILE: 1})
            program.wait(line=stack)
    program.write(tape)
    raw = gputape("report", tape, "--view", "all", "--json").stdout.encode(errors="surrogateescape")
    assert json.loads(raw.decode())["kernels"][0]["name"] == HOSTILE.replace("\udcff", "\ufffd")
    for shown in (text(tape, "--view", "all"), gputape("diff", tape, tape, "--markdown").stdout):
        assert not {unicodedata.category(c) for c in shown if c != "\n"} & {"Cc", "Cf", "Cs"}
    assert "\\x1b[31m" in text(tape)


@pytest.mark.parametrize("width", [60, 80, 100, 160])
def test_tables_fit_the_terminal(training, width):
    lines = text(training, "--view", "all", width=width).splitlines()
    assert max(map(len, lines)) <= width
    assert not [line for line in lines if line.endswith(" ")]
    assert any("flash_fwd" in line and "train.py:63" in line for line in lines)


def test_a_tree_with_hardly_a_scope_shows_the_kernels_and_says_how_to_get_more(tape):
    program = Program()
    with program.scope("set-up"):
        program.kernel("fill", US)
    for number in range(60):
        program.kernel(f"gemm{number}", 1000 * US)
    shown = text(program.write(tape), "--view", "tree")
    assert "launched with no scope. Mark code" in shown and "gemm0" in shown


def test_wide_characters_stay_aligned(tape):
    program = Program()
    program.kernel("行列積", 2 * MS, line=1)
    program.kernel("matmul", MS, line=2)
    wide, narrow = text(program.write(tape), "--view", "kernels").splitlines()[2:]
    assert wide.index("train.py") + 3 == narrow.index("train.py")


@pytest.mark.parametrize(("no_colour", "coloured"), [(None, True), ("1", False)])
def test_colour_is_for_terminals(training, no_colour, coloured):
    ours, theirs = pty.openpty()
    variables = environment({"NO_COLOR": no_colour, "TERM": "xterm"})
    subprocess.run([GPUTAPE, "report", training, "--view=devices"], stdout=theirs, env=variables)
    assert (b"\x1b[" in os.read(ours, 4096)) == coloured
    os.close(ours)
    os.close(theirs)
    assert "\x1b" not in text(training)


def test_top_limits_rows_for_people_only(training):
    assert "and 7 more" in text(training, "--view", "kernels", "--top", 2)
    assert len(report(training, "--top", 2)["kernels"]) == 9
    assert list(report(training, "--view", "all")) == [*text("--list-views").split(), "notes"]


@pytest.mark.parametrize("flags", [["--range", "nosuch"], ["--paused"], ["--delay", "1min"]])
def test_an_empty_run_names_the_option_that_kept_nothing(tape, flags):
    assert flags[0] in record(tape, "true", flags=flags).stderr


def test_a_gap_that_never_closes_lasts_to_the_end(tape):
    program = Program()
    program.tape.emit("gap", reason="paused", time=SECOND)
    program.tape.emit(
        "wall_clock", time=3 * SECOND, unix_ns=program.tape.origin_unix_ns + 3 * SECOND
    )
    assert [gap["total_ns"] for gap in report(program.write(tape))["health"]["gaps"]] == [
        2 * SECOND
    ]


def test_a_page_never_replaces_a_tape(training, tape):
    tape.write_bytes(training.read_bytes())
    assert "another name" in gputape("report", training, "--html", tape, status=2).stderr
    assert tape.read_bytes() == training.read_bytes()
