"""Long-lived processes that measure when asked, since CUDA and PyTorch are slow to start."""

import contextlib
import json
import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from measure import Figures

Command = Sequence[str | Path]


class Worker:
    """It prints its pid when it is ready, and then figures for each line that it reads."""

    def __init__(self, command: Command, folder: Path) -> None:
        folder.mkdir()
        self.folder = folder
        self.pid = 0
        with (folder / "errors").open("w") as errors:
            self.process = subprocess.Popen(
                command,
                cwd=folder,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                text=True,
                start_new_session=True,
            )

    def answer(self) -> Figures:
        assert self.process.stdout
        for line in self.process.stdout:
            if line.startswith("{"):
                return json.loads(line)
        self.reap()
        errors = (self.folder / "errors").read_text()[-2000:]
        raise ChildProcessError(f"{self.process.args!r} gave {self.process.returncode}: {errors}")

    def measure(self, request: str = "") -> Figures:
        print(request, file=self.process.stdin, flush=True)
        return self.answer()

    def pin(self) -> None:
        """Cores differ, so all workers launch from the same one. Their other threads stay free."""
        for task in Path(f"/proc/{self.pid}/task").iterdir():
            with contextlib.suppress(OSError):
                if int(task.name) == self.pid or "autograd" in (task / "comm").read_text():
                    os.sched_setaffinity(int(task.name), {max(os.sched_getaffinity(0))})

    def dismiss(self) -> None:
        assert self.process.stdin
        with contextlib.suppress(BrokenPipeError):
            self.process.stdin.close()

    def reap(self) -> None:
        try:
            self.process.wait(30)
        except subprocess.TimeoutExpired:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()


@contextlib.contextmanager
def started(commands: Mapping[str, Command], folder: Path) -> Iterator[dict[str, Worker]]:
    """Starts workers together, and gives those that came up."""
    folder.mkdir()
    workers = {
        name: Worker(command, folder / str(index))
        for index, (name, command) in enumerate(commands.items())
    }
    try:
        for name, worker in workers.items():
            try:
                worker.pid = int(worker.answer()["pid"])
            except ChildProcessError as error:
                print(f"{name} did not start: {error}", file=sys.stderr)
        ready = {name: worker for name, worker in workers.items() if worker.pid}
        for worker in ready.values():
            worker.pin()
        yield ready
    finally:
        for worker in workers.values():
            worker.dismiss()
        for worker in workers.values():
            worker.reap()
