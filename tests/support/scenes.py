"""Drives tests/runtime/scenes.c, a program whose GPU work is exactly known."""

import contextlib
import os
import signal
from collections import Counter
from pathlib import Path

from support.harness import BUILD, GPUTAPE, dump, gputape, operations, start

SCENES = BUILD / "tests" / "scenes"


def kernels(tape):
    """How often each kernel ran in each scope, as "scope/name"."""
    return Counter(f"{row['scope']}/{row['name']}".lstrip("/") for row in operations(tape))


def count_records(tape, event):
    return gputape("dump", tape, "--event", event).stdout.count("\n")


def tallies(tape):
    counts = Counter()
    for tally in dump(tape, "tally"):
        counts[tally["name"]] += tally["count"]
    return counts


@contextlib.contextmanager
def playing(*command):
    """Runs a command in a group of its own, and leaves nothing of that behind."""
    with start(*command, start_new_session=True) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def recording(tape, *steps, flags=()):
    return playing(GPUTAPE, "record", "-q", "-o", tape, *flags, "--", SCENES, *steps)


def meet(process):
    """Returns what the program printed before its step `meet`, where it now waits."""
    lines = []
    while (line := process.stdout.readline()) != "ready\n":
        assert line, process.stderr.read()
        lines.append(line.strip())
    return lines


def go_on(process):
    process.stdin.write("\n")
    process.stdin.flush()


def children_of(pid):
    return [int(word) for word in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def program_of(recorder):
    """The recorder has a helper of its own, too."""
    (pid,) = (
        child
        for child in children_of(recorder.pid)
        if Path(f"/proc/{child}/comm").read_text() != "tape-witness\n"
    )
    return pid
