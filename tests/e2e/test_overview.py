"""The default report: one screen, from the answer down."""

import pytest
from support.harness import gputape, report
from support.simulation import DEVICE, GARBAGE_COLLECTION, MS, PAGEABLE, SECOND, US, Program

COLUMNS, ROWS = 100, 45


def shown(*arguments):
    return gputape("report", *arguments, env={"COLUMNS": COLUMNS}).stdout


def write(tape, between=lambda program: None):
    program = Program()
    for _ in range(30):
        with program.scope("step"):
            for kernel in range(40):
                program.kernel(f"kernel_{kernel}", 50 * US, line=kernel + 1)
            between(program)
    return program.write(tape)


def all_faults(program):
    program.wait(line=50)
    for kind in "allocate", "compile", GARBAGE_COLLECTION:
        program.call(kind, 3 * MS, line=51)
    program.profile(20 * MS, 52)
    program.copy(PAGEABLE, DEVICE, 10**7, 3 * MS, line=53)


def test_it_fits_a_screen_and_reads_from_the_answer_down(tape):
    text = shown(write(tape, all_faults))
    assert text.startswith("This program is limited by code on the host, at train.py:52")
    assert len(text.splitlines()) <= ROWS
    places = [
        text.index(part) for part in ("\nAdvice", "\nKernels", f"\nNext: gputape report {tape}")
    ]
    assert places == sorted(places)
    assert not any(words in text for words in ("at stake", "et apart", "steady state"))


def test_what_it_says_to_type_next_works(tape):
    command = shown(write(tape, all_faults)).partition("Next: gputape ")[2].splitlines()[0]
    assert "nothing launched" in gputape(*command.split()).stdout


def test_a_healthy_program_is_pointed_to_its_kernels(tape):
    text = shown(write(tape))
    assert (
        text.startswith("This program is limited by its work on the GPU") and "Advice" not in text
    )
    assert report(tape)["limit"]["limit"] == "gpu"


def test_a_program_that_waits_for_its_display_is_told_so(tape):
    result = report(write(tape, lambda program: program.call("acquire", 14 * MS, line=50)))
    assert (result["limit"]["limit"], result["advice"]) == ("display", [])


def test_a_shared_gpu_is_not_the_program_s_fault(tape):
    result = report(write(tape, lambda program: program.kernel("late", US, 50, delay=5 * MS)))
    assert (result["limit"]["limit"], result["advice"]) == ("other_programs", [])


@pytest.mark.parametrize(
    ("flags", "title"),
    [(["--full"], "Idle time"), (["--by", "stack"], "by stack"), (["--step", "step"], "Steps")],
)
def test_the_rest_is_one_flag_away(tape, flags, title):
    assert title not in shown(write(tape, all_faults)) and title in shown(tape, *flags)


def test_a_run_that_is_mostly_start_up_is_told_so_with_one_wall_time(tape):
    program = Program()
    program.started(SECOND)
    program.call("compile", 9 * SECOND, line=1)
    for _ in range(100):
        program.kernel("model", 10 * MS, line=2)
    program.wait(line=3)
    text = " ".join(shown(program.write(tape)).split())
    assert "But 91% of the whole run was outside the loop, mostly compiling (9.00 s)" in text
    assert "launches in 11.0 s, nothing lost" in text


def test_findings_that_do_not_fit_are_counted(tape):
    count = len(report(write(tape, all_faults))["advice"])
    assert f"and {count - 2} more (--view advice)" in shown(tape)


def test_a_loss_comes_before_the_answer(tape):
    write(tape)
    tape.write_bytes(tape.read_bytes()[:-3])
    text = shown(tape)
    assert "incomplete" in text.splitlines()[0]
    assert text.index("not closed") < text.index("This program is limited")
