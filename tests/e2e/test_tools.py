"""The tool API. Most checks are in tests/runtime/tool_scenes.c, which is its own tool."""

import pytest
from support.harness import BUILD, gputape, need, record, report, run

SCENES = BUILD / "tests" / "scenes"
TOOL_SCENES = BUILD / "tests" / "tool_scenes"
COUNT = BUILD / "examples" / "libcount.so"


def tools(*sorts):
    return [word for sort in sorts for word in ("--tool", BUILD / "tests" / f"libtool_{sort}.so")]


@pytest.mark.parametrize(
    ("scene", "operations"),
    [
        ("dispatches", 1032),
        ("removal", 110),
        ("lossless", 3000),
        ("slow_discarding", 2000),
        ("slow_waiting", 2000),
        ("forking", 13),
        ("refusals", 1),
        ("too_late", 1),
    ],
)
def test_a_linked_tool_works_beside_a_whole_recording(tape, scene, operations):
    assert record(tape, TOOL_SCENES, scene).stdout == "played\n"
    health = report(tape)["health"]
    assert (health["operations"], health["clean"]) == (operations, True)


@pytest.mark.parametrize("scene", ["dispatches", "forking", "forgetting"])
def test_a_linked_tool_needs_no_launcher_and_no_tape(tmp_path, scene):
    assert run(TOOL_SCENES, scene, cwd=tmp_path).stdout == "played\n"
    assert not list(tmp_path.iterdir())


def test_a_tool_hears_of_threads_devices_and_code(tape):
    story = record(tape, TOOL_SCENES, "notices").stdout.split(";")
    assert story[:-1] == [
        "before tools gputape-tool",
        "after gputape-tool",
        "device Fake",
        "device Fake",
        "before other gputape",
        "before other only",
        "after gputape",
        "loaded kernels.bin",
        "unloaded kernels.bin",
    ]


@pytest.mark.parametrize("flags", [["--no-tape"], ["--paused", "-o", "/dev/null"]])
def test_count_sees_all_whatever_the_tape_keeps(tmp_path, flags):
    result = gputape(
        "record", *flags, "--tool", COUNT, "--", SCENES, "launch", "gemm", 50000, cwd=tmp_path
    )
    assert result.stderr == "enqueued 50000 completed 50000\n"
    assert not list(tmp_path.iterdir())


def test_tools_start_in_order_and_end_in_reverse_whatever_others_do(tape):
    flags = tools("plain", "too_new", "declining", "failing", "stuck", "plain")
    flags += ["--tool", "/no/libsuch.so", "--tool", "libm.so.6", "--tool", COUNT]
    result = record(tape, SCENES, "launch", "gemm", 10, flags=flags)
    assert result.stdout.splitlines() == [
        *(f"configure {sort}" for sort in ("plain", "too_new", "declining", "failing", "stuck")),
        *(f"initialise {sort}" for sort in ("plain", "failing", "stuck")),
        "finalise stuck",
        "finalise plain",
    ]
    said = " ".join(result.stderr.split())
    for words in (
        "enqueued 10 completed 10",
        "going on without the tool /no/libsuch.so: No such file",
        "needs version 2 of the tool API",
        "the tool declined",
        "the tool failing gave up with status 7",
        "does not export gputape_tool_configure",
        "stuck did not take its last records in time",
        "stuck did not finish finalising in time",
    ):
        assert words in said
    assert report(tape)["health"]["operations"] == 10


def test_warnings_are_printed_when_there_is_no_tape():
    result = gputape("record", "--no-tape", *tools("too_new"), "--", SCENES, "launch", "gemm", 1)
    assert "upgrade gputape" in result.stderr


def test_slowdown_names_only_the_kernel_that_turned_slow(tape):
    steps = ["launch", "gemm", 50, "launch", "steady", 100, *["long", "gemm", 1] * 12]
    flags = ["-q", "--tool", need(BUILD / "examples" / "libslowdown.so")]
    assert record(tape, SCENES, "begin", "step", *steps, flags=flags).stderr == (
        "slowdown: gemm now takes 1000.0 us, and took 1.0 us (in scope 'step')\n"
    )
