"""Scopes from C, used well and badly."""

from support.harness import dump, record, report, run
from support.scenes import SCENES, count_records, kernels, tallies


def test_work_belongs_to_the_scopes_open_at_its_launch(tape):
    steps = "begin a begin b number flops 100 long x 20 end launch y 2 end launch z 1"
    record(tape, SCENES, *steps.split())
    assert kernels(tape) == {"a/b/x": 1, "a/y": 2, "z": 1}
    assert {row["path"]: row["flops"] for row in report(tape)["tree"]}["a"] == 100


def test_with_nothing_recording_scopes_switch_themselves_off():
    assert run(SCENES, "scopes", 1, "end", "active").stdout == "inactive\n"


def test_misuse_is_counted_and_later_scopes_are_right(tape):
    steps = "end end begin NULL launch x 1 end nest 1500 begin open launch y 1"
    record(tape, SCENES, *steps.split())
    assert kernels(tape) == {"(null)/x": 1, "open/y": 1}
    assert tallies(tape) == {
        "scope ends without a beginning": 2,
        "NULL names": 1,
        "scopes nested too deep": 1500 - 1024,
    }


def test_short_lived_threads_keep_their_names_and_give_back_their_chunks(tape):
    record(tape, SCENES, "threads", 500, flags=["--buffer", "8MiB"])
    assert kernels(tape) == {"job/job": 500}
    names = {entry["value"] for entry in dump(tape, "property") if entry["key"] == "name"}
    assert names >= {f"worker {index}" for index in range(500)}
    assert report(tape)["health"]["clean"]


def test_a_name_past_the_limit_is_cut_and_marked(tape):
    record(tape, SCENES, "long-name", 65536, "long-name", 1 << 20)
    assert [mark["name"] for mark in dump(tape, "mark")] == ["x" * 65536, "x" * 65531 + "[cut]"]
    assert tallies(tape) == {"names cut at 64 KiB": 1}


def test_more_names_than_the_process_remembers_all_arrive(tape):
    record(tape, SCENES, "names", 1, 150000)
    assert count_records(tape, "mark") == 150000
    assert len({name["text"] for name in dump(tape, "name")}) > 150000
    assert not tallies(tape)


def test_a_signal_handler_may_use_scopes_and_errno_is_kept(tape):
    made, in_handler = map(int, record(tape, SCENES, "interrupted").stdout.split())
    dropped = tallies(tape)["scope_begin records dropped"]
    assert count_records(tape, "scope_begin") + dropped == made
    assert dropped < in_handler
