"""A main thread whose stack, 60 frames deep, keeps changing. Beside it are no threads ("one"), or
63 that wait ("resting") or that all want the GIL ("busy"). It ends with its input."""

import ctypes
import random
import sys
import threading
from typing import Any

TEMPLATE = (
    "def f{0}(path, at, work):\n"
    "    return path[at](path, at - 1, work) if at >= 0 else work()\n"
    "functions.append(f{0})\n"
)


def main() -> None:
    library, workload = sys.argv[1:]
    ctypes.CDLL(library).take_stack()  # it now counts as a recorded process
    scope: dict[str, Any] = {"functions": []}
    exec("".join(TEMPLATE.format(i) for i in range(64)), scope)
    functions, chooser, over = scope["functions"], random.Random(0), threading.Event()
    outer = chooser.choices(functions, k=40)
    paths = [chooser.choices(functions, k=16) + outer for _ in range(200)]

    def work() -> None:
        calls = 0
        while not over.is_set():
            functions[0](paths[calls % len(paths)], 55, lambda: sum(range(1000)))
            calls += 1

    def beside() -> None:
        begun.wait()
        if workload == "busy":
            work()
        functions[0](paths[0], 55, over.wait)

    def await_end() -> None:
        sys.stdin.read()
        over.set()

    begun = threading.Event()
    for target in [await_end] + [beside] * (0 if workload == "one" else 63):
        threading.Thread(target=target).start()
    begun.set()
    work()


main()
