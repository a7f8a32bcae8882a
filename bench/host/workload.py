"""A main thread whose stack, 60 frames deep, keeps changing. Beside it are no threads ("one"), or
63 that wait ("resting") or that all want the GIL ("busy"). It prints what its parent used."""

import ctypes
import json
import os
import random
import sys
import threading
import time
from pathlib import Path
from typing import Any

TEMPLATE = (
    "def f{0}(path, at, work):\n"
    "    return path[at](path, at - 1, work) if at >= 0 else work()\n"
    "functions.append(f{0})\n"
)


def used(tape: str) -> dict[str, float]:
    tasks = list(Path(f"/proc/{os.getppid()}/task").iterdir())
    times = [(task / "comm").read_text() + (task / "schedstat").read_text() for task in tasks]
    shares = [(text.split()[0], int(text.split()[1]) / 1e7) for text in times]
    resident = int(Path(f"/proc/{os.getppid()}/statm").read_text().split()[1])
    return {
        "the sampler, % of a core": sum(ns for name, ns in shares if name == "gputape-sample"),
        "the whole collector, % of a core": sum(ns for _, ns in shares),
        "tape, kB a second": Path(tape).stat().st_size / 1e3,
        "the collector's growth, kB a second": resident * os.sysconf("SC_PAGE_SIZE") / 1e3,
    }


def main() -> None:
    library, tape, workload, seconds = sys.argv[1:]
    ctypes.CDLL(library).take_stack()  # it now counts as a recorded process
    scope: dict[str, Any] = {"functions": []}
    exec("".join(TEMPLATE.format(i) for i in range(64)), scope)
    functions, chooser, over = scope["functions"], random.Random(0), threading.Event()
    outer = chooser.choices(functions, k=40)
    paths = [chooser.choices(functions, k=16) + outer for _ in range(200)]

    def work_until(end: float) -> int:
        calls = 0
        while time.perf_counter() < end and not over.is_set():
            functions[0](paths[calls % len(paths)], 55, lambda: sum(range(1000)))
            calls += 1
        return calls

    def beside() -> None:
        if workload == "busy":
            work_until(float("inf"))
        functions[0](paths[0], 55, over.wait)

    for _ in range(0 if workload == "one" else 63):
        threading.Thread(target=beside).start()
    work_until(time.perf_counter() + 2)
    before, began = used(tape), time.perf_counter()
    work_until(began + float(seconds))
    over.set()
    elapsed = time.perf_counter() - began
    json.dump({key: (now - before[key]) / elapsed for key, now in used(tape).items()}, sys.stdout)


main()
