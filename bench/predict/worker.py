"""worker.py PROGRAM TAPE [RANK MEETING_PLACE]: when asked, times a program and then records it.

The host's speed drifts, so the forms take short turns in one process. They do so before the
recording, since CUPTI slows a process for good."""

import json
import os
import signal
import sys
import time

import gputape
import programs

WARMING_SECONDS = 0.4
ROUNDS = 5
PATIENCE_SECONDS = 15


def fault_of(program: programs.Program) -> str | None:
    for number, line in enumerate(program.source.read_text().splitlines(), 1):
        if program.mark and line.endswith(program.mark):
            return f"{program.source.name}:{number}"
    return None


def measure(program: programs.Program, warms: bool) -> dict[str, object]:
    """Ranks must all make the same steps, and so cannot go by the clock."""
    until = time.perf_counter() + WARMING_SECONDS
    while warms and time.perf_counter() < until:
        program.turns[""]()
    rounds = [{form: turn() for form, turn in program.turns.items()} for _ in range(ROUNDS)]
    return {
        "turns_ns": {form: [each[form] for each in rounds] for form in program.turns},
        "alone_ns": program.alone and programs.queued_turn(program.alone, 40),
        "fault": fault_of(program),
    }


def main(name: str, tape: str, *job: str) -> None:
    cores = os.sched_getaffinity(0)
    program = programs.two_ranks(int(job[0]), job[1]) if job else getattr(programs, name)()
    for turn in program.turns.values():
        turn()
    print(json.dumps({"pid": os.getpid()}), flush=True)
    if not sys.stdin.readline():
        return
    signal.alarm(PATIENCE_SECONDS)
    own_core = {sorted(cores)[-1 - int(job[0]) % len(cores) if job else -1]}
    os.sched_setaffinity(0, own_core)
    truth = measure(program, warms=not job)
    os.sched_setaffinity(0, cores)  # for the collector
    with gputape.record(tape):
        os.sched_setaffinity(0, own_core)
        program.record()
    signal.alarm(0)
    print(json.dumps(truth), flush=True)
    sys.stdin.read()  # an exit would disturb the next program
    os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
