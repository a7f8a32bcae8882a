from typing import Any

VERSION: str
PAUSE: int
RESUME: int
FLUSH: int
STOP: int

def begin(name: str | None, attributes: dict[str, Any], /) -> int: ...
def end(token: int, /) -> None: ...
def mark(name: str, /) -> None: ...
def name_thread(name: str, /) -> None: ...
def trigger(reason: str, /) -> bool: ...
def pc_sampling(on: bool, /) -> None: ...
def start(path: bytes, options: tuple[bytes, ...], /) -> tuple[object, bytes]:
    """Returns the recording and its tape's path."""

def control(recording: object, action: int, timeout_ms: int, /) -> str | None:
    """Returns what a flush or a stop gave up on."""

def variable(name: str, /) -> bytes | None:
    """As the C library has it."""
