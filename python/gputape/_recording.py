"""Recordings that a program starts itself."""

import importlib.util
import os
import sys
import threading
import warnings
from typing import Any

from . import _runtime
from ._children import update_environment
from ._errors import Error
from ._installation import HOOKS, NVTX_LIBRARY
from ._options import Option, command_line

DEFAULT_TIMEOUT = 10.0
LONGEST_TIMEOUT_MS = 2**31 - 1

# A library chooses its NVTX tool at its first range, which may come long before a recording.
if NVTX_LIBRARY.exists():
    os.environ.setdefault("NVTX_INJECTION64_PATH", str(NVTX_LIBRARY))


def _hooks() -> Any:
    """Under `gputape record` they are loaded already, and must not be loaded twice."""
    if HOOKS.name not in sys.modules:
        spec = importlib.util.spec_from_file_location(HOOKS.name, HOOKS / "__init__.py")
        assert spec and spec.loader
        module = sys.modules[HOOKS.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
    return sys.modules[HOOKS.name]


class Recording:
    """What record() returns. It stops at the end of a `with` block, and `path` is its tape."""

    def __init__(self, path: str | os.PathLike[str], options: dict[str, Option]) -> None:
        words = command_line(options)
        self._hooks = _hooks()
        self._handle, tape = _runtime.start(os.fsencode(path), tuple(map(os.fsencode, words)))
        update_environment()
        self.path = os.fsdecode(tape)
        self._pid = os.getpid()
        self._lock = threading.RLock()
        self._torch = "--torch" in words
        self._hooks.recording_started(self._torch)

    def pause(self) -> None:
        """Leaves out the work launched from now on."""
        self._control(_runtime.PAUSE, 0)

    def resume(self) -> None:
        self._control(_runtime.RESUME, 0)

    def flush(self, timeout: float = DEFAULT_TIMEOUT) -> bool:
        """Waits until the work launched so far is in the tape. If `timeout` seconds pass first, it
        warns of what is missing and returns False."""
        return self._control(_runtime.FLUSH, timeout)

    def stop(self, timeout: float = DEFAULT_TIMEOUT) -> bool:
        """Flushes, and closes the tape."""
        return self._control(_runtime.STOP, timeout)

    def __enter__(self) -> "Recording":
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        if self._handle and self._pid == os.getpid():
            self._control(_runtime.STOP, DEFAULT_TIMEOUT)

    def _control(self, action: int, timeout: float) -> bool:
        if self._pid != os.getpid():
            raise Error("only the process that started a recording can control it")
        if not timeout >= 0:
            raise ValueError(f"a timeout must be 0 or more seconds, not {timeout}")
        timeout_ms = int(min(timeout * 1000, LONGEST_TIMEOUT_MS))
        with self._lock:
            handle = self._handle
            if not handle:
                raise Error("this recording has stopped")
            if action == _runtime.STOP:
                self._handle = None
                self._hooks.recording_stopped(self._torch)
            try:
                missing = _runtime.control(handle, action, timeout_ms)
            finally:
                update_environment()
        if missing:
            warnings.warn(f"gputape: {missing}", RuntimeWarning, stacklevel=3)
        return not missing


def record(path: str | os.PathLike[str], /, **options: Option) -> Recording:
    """Starts recording this process and its children into a tape, or a new one in a folder.

    Keywords are the options of `gputape record`: `torch=True` is --torch, and `graphs="whole"` is
    --graphs=whole.
    """
    return Recording(path, options)


def trigger(reason: str = "by the program") -> bool:
    """Has each recording with --keep save the stretch around this moment, and does not wait for
    that. Returns False, and does nothing, if there is no such recording."""
    return _runtime.trigger(reason)
