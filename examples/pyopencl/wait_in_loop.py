"""A wait in every step keeps the host's work from overlapping the device's.

    gputape record -- python wait_in_loop.py [--mended]

Mended, the host waits once, at the end.
"""

import sys
import time

from device import churn, queue, value

STEPS = 20


def plan_next_step() -> None:
    time.sleep(0.008)


def main(mended: bool) -> None:
    for _ in range(STEPS):
        plan_next_step()
        churn(queue, (1,), None, value, 24_000_000)
        if mended:
            queue.flush()
        else:
            queue.finish()  # the fault
    queue.finish()


if __name__ == "__main__":
    main("--mended" in sys.argv)
