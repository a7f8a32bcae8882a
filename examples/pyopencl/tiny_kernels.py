"""A kernel for each round takes longer to launch than to run.

    gputape record -- python tiny_kernels.py [--mended]

Mended, one kernel does many rounds.
"""

import sys

from device import churn, queue, value

STEPS, PARTS, ROUNDS = 10, 1000, 100


def dispatch() -> None:
    """Stands for the tens of microseconds that a framework takes over each operator."""
    sum(range(3000))


def main(mended: bool) -> None:
    for _ in range(STEPS):
        if mended:
            dispatch()
            churn(queue, (1,), None, value, PARTS * ROUNDS)
        else:
            for _ in range(PARTS):
                dispatch()
                churn(queue, (1,), None, value, ROUNDS)  # the fault
    queue.finish()


if __name__ == "__main__":
    main("--mended" in sys.argv)
