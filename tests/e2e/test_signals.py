"""A recorded program gets signals, and ends, as it would unrecorded."""

import os
import pty
import signal
import sys
import time
from pathlib import Path

import pytest
from support.harness import GPUTAPE, eventually, need, record, run
from support.scenes import meet, playing

# A queued signal is never merged with another, so this counts each delivery.
COUNTER = """
import os, signal, sys
number = int(sys.argv[1])
if "apart" in sys.argv:
    os.setpgid(0, 0)
signal.pthread_sigmask(signal.SIG_BLOCK, [number])
print("ready", flush=True)
count = 0
while signal.sigtimedwait([number], 0.7 if count else 20):
    count += 1
print(count)
"""


def family_of(pid):
    return [pid, *map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split())]


def counting(tape, number, *more):
    program = sys.executable, "-c", COUNTER, int(number), *more
    return playing(GPUTAPE, "record", "-q", "-o", tape, "--", *program)


def to_each_in_turn(pid, number):
    """As Slurm and systemd do."""
    for member in family_of(pid):
        os.kill(member, number)
        time.sleep(0.002)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGRTMIN + 2])
@pytest.mark.parametrize("send", [os.kill, os.killpg, to_each_in_turn])
def test_a_signal_arrives_once_however_it_is_sent(tape, send, number):
    with counting(tape, number) as process:
        meet(process)
        eventually(lambda: len(family_of(process.pid)) == 3)
        send(process.pid, number)
        assert (process.stdout.read(), process.wait()) == ("1\n", 0)


def test_a_signal_to_record_alone_still_arrives_after_one_to_the_group(tape):
    with counting(tape, signal.SIGUSR1) as process:
        meet(process)
        os.killpg(process.pid, signal.SIGUSR1)
        time.sleep(0.3)
        os.kill(process.pid, signal.SIGUSR1)
        assert process.stdout.read() == "2\n"


def test_a_program_that_left_the_group_gets_the_groups_signal(tape):
    with counting(tape, signal.SIGTERM, "apart") as process:
        meet(process)
        os.killpg(process.pid, signal.SIGTERM)
        assert process.stdout.read() == "1\n"


def test_timeout_signals_once(tape):
    program = sys.executable, "-c", COUNTER, int(signal.SIGTERM)
    command = need("timeout"), 600, GPUTAPE, "record", "-q", "-o", tape, "--", *program
    with playing(*command) as process:
        meet(process)
        process.send_signal(signal.SIGALRM)
        assert process.stdout.read() == "1\n"


def test_what_matches_the_recorder_by_name_matches_none_of_its_children(tape):
    with counting(tape, signal.SIGTERM) as process:
        meet(process)

        def names():
            files = [Path(f"/proc/{pid}") for pid in family_of(process.pid)]
            return [(file / "comm").read_text() + (file / "cmdline").read_text() for file in files]

        eventually(lambda: ["gputape" in name[:16] for name in names()] == [True, False, False])
        assert ["record" in name.split("\0") for name in names()] == [True, False, False]


def test_a_killed_recorder_leaves_only_the_program(tape):
    with playing(GPUTAPE, "record", "-o", tape, "--", "sleep", 600) as process:
        eventually(lambda: len(family_of(process.pid)) == 3)
        witness = Path(f"/proc/{family_of(process.pid)[2]}/stat")
        process.kill()
        eventually(lambda: not witness.exists() or ") Z " in witness.read_text())


def test_ctrl_c_stops_a_shells_loop(tmp_path):
    program = "sh -c 'echo ready; exec sleep 5'"
    loop = f"for i in 1 2 3; do '{GPUTAPE}' record -q -o '{tmp_path}/' -- {program}; done"
    pid, terminal = pty.fork()
    if not pid:
        os.execvp("bash", ["bash", "-c", loop])
    assert b"ready" in os.read(terminal, 100)
    os.write(terminal, b"\x03")
    assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == -signal.SIGINT
    os.close(terminal)
    assert len(list(tmp_path.iterdir())) == 1


def test_the_shell_reports_a_crash_and_no_core_of_ours_is_left(tmp_path):
    crash = "sh -c 'ulimit -c 0; kill -SEGV $$'"
    script = f"ulimit -c unlimited; '{GPUTAPE}' record -q -o run.tape -- {crash}; echo $?"
    result = run("bash", "-c", script, cwd=tmp_path, env={"LC_ALL": "C"})
    assert result.stdout == "139\n"
    assert "Segmentation fault" in result.stderr
    assert os.listdir(tmp_path) == ["run.tape"]


def test_a_status_above_128_stays_a_status(tape):
    record(tape, "sh", "-c", "exit 139", status=139)
