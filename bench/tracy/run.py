"""Tracy: whether replay keeps up with its capture tool, and what a viewer costs the program."""

import argparse
import contextlib
import functools
import os
import shutil
import signal
import socket
import struct
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

from measure import BUILD, GPUTAPE, Figures, interleave, print_samples
from opencl.run import name_nvidia_driver, print_device

NEEDS_GPU = False

Viewer = Callable[[int], None]


def port_of(process: subprocess.Popen[str]) -> int:
    assert process.stderr
    return int(process.stderr.readline().rsplit(":", 1)[1])


def discard(port: int) -> None:
    """A viewer that takes all and keeps nothing. A silence means the end, since a server with more
    to come says so twice a second."""
    with socket.create_connection(("127.0.0.1", port), timeout=1) as connection:
        connection.sendall(b"TracyPrf" + struct.pack("<I", 82))
        with contextlib.suppress(TimeoutError):
            while connection.recv(1 << 20):
                pass


def capture(program: str, folder: Path, port: int) -> None:
    command = [program, "-a", "127.0.0.1", "-p", str(port), "-f", "-o", folder / "out.tracy"]
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True)


def processor_time(action: Callable[[], object]) -> float:
    """Of the children that end meanwhile."""
    before = os.times()
    action()
    after = os.times()
    return sum(after[2:4]) - sum(before[2:4])


def replay(tape: Path, viewer: Viewer) -> dict[str, float]:
    command = [GPUTAPE, "tracy", tape, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        viewer_s = processor_time(functools.partial(viewer, port_of(server)))
        os.kill(server.pid, signal.SIGTERM)  # terminate() would reap it, uncounted
        return {"gputape tracy": processor_time(server.wait), "tracy-capture": viewer_s}


def launches(tape: Path, viewer: Viewer | None) -> Figures:
    flags = ["--tracy=0"] if viewer else []
    workload = [BUILD / "bench" / "opencl_launches", "plain", "50000", "1000"]
    command = [GPUTAPE, "record", "--force", "--quiet", "-o", tape, *flags, "--", *workload]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as recorder:
        if viewer:
            viewer(port_of(recorder))
        return {"us a kernel": float(recorder.communicate()[0])}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--operations", type=int, default=1_000_000)
    parser.add_argument("--capture", default=shutil.which("tracy-capture"), help="its path")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        tape = folder / "training.tape"
        subprocess.run(
            [BUILD / "bench" / "training_tape", tape, str(arguments.operations)], check=True
        )
        viewer: Viewer = discard
        if arguments.capture:
            viewer = functools.partial(capture, arguments.capture, folder)
        else:
            print("No tracy-capture here: a viewer that discards stands in for it.")

        rounds = [replay(tape, viewer) for _ in range(arguments.rounds)]
        names = ["gputape tracy", *(["tracy-capture"] if arguments.capture else [])]
        seconds = {name: [figures[name] for figures in rounds] for name in names}
        print_samples({"replay, processor seconds": seconds}, "tracy-capture")

        name_nvidia_driver()
        live = folder / "live.tape"
        contenders = {
            "record": functools.partial(launches, live, None),
            "record --tracy, with a viewer": functools.partial(launches, live, viewer),
        }
        print_samples(interleave(contenders, arguments.rounds), "record")
        print_device(live)
