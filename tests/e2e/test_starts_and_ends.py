"""The first moments of a process and the last of a collector, with their races forced."""

import os
import signal
import socket
import tempfile
from pathlib import Path

import pytest
from support.harness import BUILD, GPUTAPE, ROOT, dump, eventually, record, run
from support.scenes import (
    SCENES,
    count_records,
    go_on,
    meet,
    playing,
    program_of,
    recording,
    tallies,
)


@pytest.mark.parametrize("function", ["madvise", "pthread_key_create"])
def test_a_signal_handler_makes_the_first_record_while_we_set_ourselves_up(tape, function):
    assert record(tape, BUILD / "tests" / "first_scope", function, timeout=20).stdout == "1\n"
    # What interrupts the making of a record is dropped, and counted.
    names = [mark["name"] for mark in dump(tape, "mark")]
    assert "main" in names and len(names) + tallies(tape)["mark records dropped"] == 2


def test_nothing_in_a_traced_process_runs_once_with_signals_open():
    folders = [ROOT / name for name in ("src/runtime", "src/backends", "python/native")]
    assert run("grep", "-rlw", "pthread_once", *folders, status=1).stdout == ""


def test_all_that_wait_to_be_let_in_at_the_end_are_recorded(tape):
    count = 1100  # A collector lets in 512 at a time, and looks once more before it ends.
    crowd = f'for i in $(seq {count}); do "$0" scopes 1 & done; wait'
    script = f"ulimit -n hard; echo ready; read -r line; {crowd}"
    command = GPUTAPE, "record", "-q", "--buffer", "32KiB", "-o", tape, "--", "bash", "-c"
    with playing(*command, script, SCENES) as recorder:
        meet(recorder)
        status = Path(f"/proc/{program_of(recorder)}/status")
        recorder.send_signal(signal.SIGSTOP)
        go_on(recorder)
        eventually(lambda: "zombie" in status.read_text(), 120)
        recorder.send_signal(signal.SIGCONT)
        assert recorder.wait() == 0
    assert count_records(tape, "process") == count_records(tape, "scope_begin") == count


def test_a_process_takes_shared_memory_only_as_it_fills_it(tape):
    if Path("/proc/sys/vm/overcommit_memory").read_text() == "2\n":
        pytest.skip("here it has to be reserved")
    with recording(tape, "launch", "k", 1, "wait", "meet") as recorder:
        meet(recorder)
        maps = Path(f"/proc/{program_of(recorder)}/maps")
        (line,) = (line for line in maps.read_text().splitlines() if "memfd:gputape" in line)
        try:
            status = (maps.parent / "map_files" / line.split()[0]).stat()
        except PermissionError:
            pytest.skip("only root can look at a mapped file")
    assert status.st_size > 16 << 20
    assert status.st_blocks * 512 < 1 << 20


@pytest.fixture
def sockets():
    """A temporary folder whose name is short enough for a socket's."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        yield Path(folder)


def waiting(folder):
    command = GPUTAPE, "record", "--no-tape", "--", SCENES, "meet"
    return playing("env", f"TMPDIR={folder}", *command)


def test_the_next_recorder_removes_a_killed_ones_socket_and_no_other(tape, sockets):
    with waiting(sockets) as living, waiting(sockets) as killed:
        meet(living), meet(killed)
        os.killpg(killed.pid, signal.SIGKILL)
        killed.wait()
        (abandoned,) = sockets.glob(f"*-{killed.pid}-*")
        stem = abandoned.name.rpartition("-")[0]
        (sockets / f"{stem}-file").touch()
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as of_another_host:
            of_another_host.bind(str(sockets / f"gputape-00000000-{killed.pid}-0"))
        # This one's pid says nothing, as in another container.
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as foreign:
            foreign.bind(str(sockets / f"{stem}-0"))
            before = set(sockets.iterdir())
            record(tape, "true", env={"TMPDIR": sockets})
        assert set(sockets.iterdir()) == before - {abandoned}
        assert len(before) == 5


@pytest.mark.parametrize("script", ["exit 3", "kill -SEGV $$", "kill -TERM 0", "kill -HUP 0"])
def test_a_recorder_that_is_not_killed_outright_leaves_no_socket(tape, sockets, script):
    record(tape, "sh", "-c", script, env={"TMPDIR": sockets}, status=None, start_new_session=True)
    assert not list(sockets.iterdir())
