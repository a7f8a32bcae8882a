"""`gputape record` as a command: streams, statuses, signals, paths and process trees."""

import os
import pty
import signal
import stat
import sys

import pytest
from support.harness import (
    GPUTAPE,
    dump,
    eventually,
    gputape,
    operations,
    record,
    report,
    run,
    start,
)
from support.scenes import SCENES, go_on, kernels, meet, playing, recording


def test_streams_and_status_pass_through(tape):
    script = "cat; echo err >&2; exit 42"
    result = record(tape, "sh", "-c", script, flags=["-q"], input="in\n", status=42)
    assert (result.stdout, result.stderr) == ("in\n", "err\n")


def test_a_run_with_no_gpu_work_says_so_on_standard_error(tape):
    result = record(tape, "true")
    assert result.stdout == ""
    assert "No GPU work was recorded" in result.stderr
    assert report(tape)["health"]["clean"]


def test_it_dies_of_the_programs_signal(tape):
    record(tape, "sh", "-c", "kill -SEGV $$", status=-signal.SIGSEGV)


def test_the_program_inherits_nothing_of_ours(tape):
    script = "grep -E 'Sig(Blk|Ign)' /proc/self/status; ls /proc/self/fd; ulimit -n"
    assert record(tape, "sh", "-c", script).stdout == run("sh", "-c", script).stdout


def test_closed_streams_stay_closed_and_never_become_the_tape(tape):
    script = f'"{GPUTAPE}" record -o "{tape}" -- sh -c "! test -e /proc/self/fd/1" >&- 2>&- <&-'
    run("sh", "-c", script)
    assert report(tape)["health"]["clean"]


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["--", "no-such-program"], 127, "not on the PATH"),
        (["--", "./missing"], 127, "No such file"),
        (["--", "./text"], 126, "Permission denied"),
        (["--", "/"], 126, "Is a directory"),
        (["--", "./orphan"], 127, "interpreter or loader is missing"),
        ([], 125, "no program"),
        (["--froce", "--", "true"], 125, "did you mean '--force'"),
        (["--delay", "soon", "--", "true"], 125, "like 30s"),
        (["--buffer", "1", "--", "true"], 125, "from 32KiB"),
        (["--range"], 125, "needs a value"),
        (["--library", "metal=/x", "--", "true"], 125, "API is one of"),
        (["-o", "no/such/folder.tape", "--", "true"], 125, "cannot create no/such/folder.tape"),
        (["-o", "text/", "--", "true"], 125, "cannot create text/"),
        (["-o", "text", "--", "true"], 125, "--force"),
        (["-o", "text", "--force", "--", "no-such-program"], 127, "not on the PATH"),
    ],
)
def test_bad_input_gets_one_line_and_changes_no_file(tmp_path, arguments, status, words):
    (tmp_path / "text").write_text("precious")
    (tmp_path / "orphan").write_text("#!/no/such/interpreter\n")
    (tmp_path / "orphan").chmod(0o755)
    result = gputape("record", *arguments, status=status, cwd=tmp_path)
    assert words in result.stderr
    assert result.stderr.count("\n") == 1
    assert sorted(path.name for path in tmp_path.iterdir()) == ["orphan", "text"]
    assert (tmp_path / "text").read_text() == "precious"


def test_force_replaces_a_tape_which_only_its_owner_can_read(tape):
    tape.write_text("old")
    record(tape, SCENES, "launch", "new", 1, flags=["--force"])
    assert kernels(tape) == {"new": 1}
    assert stat.S_IMODE(tape.stat().st_mode) == 0o600


def test_recorders_that_start_together_share_a_new_folder(tmp_path):
    folder = f"{tmp_path}/with space/job/"
    command = [GPUTAPE, "record", "-q", "-o", folder, "--", SCENES, "launch", "gemm", 10]
    recorders = [start(*command) for _ in range(8)]
    assert [recorder.communicate() for recorder in recorders] == [("", "")] * 8
    assert len(os.listdir(folder)) == 8
    assert report(folder)["health"]["operations"] == 80


def test_with_no_output_each_run_gets_a_new_name_here(tmp_path):
    for _ in range(2):
        gputape("record", "true", cwd=tmp_path)
    assert len(list(tmp_path.glob("true-*.tape"))) == 2


def test_a_tape_holds_the_command_and_rank_and_no_other_environment(tape):
    variables = {"RANK": "3", "SLURM_PROCID": "1", "CUDA_VISIBLE_DEVICES": "2", "TOKEN": "secret"}
    record(tape, SCENES, "launch", "a b", 1, env=variables)
    properties = {entry["key"]: entry["value"] for entry in dump(tape, "property")}
    assert properties["command"] == f"{SCENES} launch 'a b' 1"
    assert properties["host"] == os.uname().nodename
    assert properties["env.CUDA_VISIBLE_DEVICES"] == "2"
    assert [process["rank_plus_one"] for process in dump(tape, "process")] == [4]
    assert "secret" not in gputape("dump", tape).stdout


def test_a_whole_tree_goes_into_one_tape(tape):
    script = f"""
import os, subprocess
scenes = {str(SCENES)!r}
subprocess.run([scenes, "launch", "spawned", "1"], close_fds=True, start_new_session=True)
subprocess.run([scenes, "close", "launch", "closed", "1", "close", "launch", "closed", "1"])
subprocess.run([scenes, "launch", "cleared", "1"], env={{}})
os.execv(scenes, [scenes, "launch", "before", "1", "wait", "exec", "launch", "after", "1"])
"""
    record(tape, sys.executable, "-c", script)
    assert kernels(tape) == {"spawned": 1, "closed": 2, "cleared": 1, "before": 1, "after": 1}
    assert report(tape)["health"]["clean"]


@pytest.mark.parametrize("namespace", ["--net", "--mount", "--pid"])
def test_a_child_in_a_namespace_of_its_own_is_recorded(tape, namespace):
    unshare = ["unshare", "--map-root-user", namespace, "--fork"]
    if run(*unshare, "true", status=None).returncode:
        pytest.skip("namespaces are not allowed here")
    record(tape, *unshare, SCENES, "launch", "inside", 3)
    assert kernels(tape) == {"inside": 3}


def straggler(tape, *flags):
    """A command that ends once its child has recorded something, and leaves that waiting."""
    steps = "launch early 1 wait meet launch late 1"
    script = (
        f'exec 3<&0; {{ "{SCENES}" {steps} <&3; echo survived >&2; }} | (head -n 1; kill $$) & wait'
    )
    return playing(GPUTAPE, "record", "-q", "-o", tape, *flags, "--", "sh", "-c", script)


def test_a_process_that_outlives_the_command_is_counted_and_unharmed(tape):
    with straggler(tape) as process:
        assert process.wait() == -signal.SIGTERM
        go_on(process)
        assert process.stderr.readline() == "survived\n"
    assert kernels(tape) == {"early": 1}
    assert report(tape)["health"]["outlived"] == 1
    assert not report(tape)["health"]["clean"]


def test_wait_follows_such_a_process(tape):
    with straggler(tape, "--wait") as process:
        meet(process)
        eventually(lambda: report(tape)["health"]["operations"])
        go_on(process)
        assert process.wait() == -signal.SIGTERM
    assert kernels(tape) == {"early": 1, "late": 1}


def test_a_signal_sent_to_record_reaches_the_program(tape):
    with recording(tape, "handle", "meet", "launch", "after", 1) as process:
        meet(process)
        process.terminate()
        assert process.stdout.readline() == "handled\n"
        go_on(process)
        assert process.wait() == 0
    assert kernels(tape) == {"after": 1}


def test_ctrl_c_reaches_the_program_once_and_the_tape_is_closed(tape):
    script = """
import signal
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
print("ready", flush=True)
count = 0
while signal.sigtimedwait([signal.SIGINT], 1 if count else 60):
    count += 1
raise SystemExit(count)
"""
    pid, terminal = pty.fork()
    if not pid:
        os.execv(GPUTAPE, [GPUTAPE, "record", "-q", "-o", tape, "--", sys.executable, "-c", script])
    assert b"ready" in os.read(terminal, 100)
    os.write(terminal, b"\x03")
    assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == 1
    os.close(terminal)
    assert report(tape)["health"]["clean"]


def test_range_keeps_only_work_launched_inside_it(tape):
    steps = "launch a 1 begin step launch b 2 begin in long c 50 end end launch d 1"
    record(tape, SCENES, *steps.split(), flags=["--range", "step"])
    assert kernels(tape) == {"step/b": 2, "step/in/c": 1}
    assert report(tape)["health"]["launches"] == 3


def test_delay_leaves_out_the_start_and_duration_the_end(tape):
    steps = ["begin", "main", *["launch", "tick", 1, "sleep", 5] * 500]
    record(tape, SCENES, *steps, flags=["--delay", "700ms", "--duration", "1s"])
    gaps = [gap["time"] for gap in dump(tape, "gap")]
    launches = [call["time"] for call in dump(tape, "call_begin")]
    assert gaps[0] == 0
    assert 700e6 <= gaps[1] <= gaps[2] - 1e9
    assert gaps[1] - 100e6 < launches[0] < launches[-1] <= gaps[2]
    assert kernels(tape) == {"main/tick": len(launches)}


def test_a_process_that_outlives_the_command_is_counted_before_it_has_used_a_gpu(tape):
    with playing(GPUTAPE, "record", "-o", tape, "--", "sh", "-c", "sleep 600 & true") as process:
        assert process.wait() == 0
        assert report(tape)["health"]["outlived"] == 1


def test_an_export_beside_its_sources_is_not_counted_twice(tmp_path):
    for rank in (0, 1):
        record(tmp_path, SCENES, "launch", "gemm", 5, env={"RANK": rank})
    first = next(tmp_path.iterdir())
    gputape("export", tmp_path, "-o", tmp_path / "all.tape")
    assert report(tmp_path)["health"]["operations"] == 10
    assert "Left out" in gputape("report", tmp_path).stdout
    assert "was exported from" in gputape("report", tmp_path / "all.tape", first, status=2).stderr


def test_a_recorder_that_died_at_once_does_not_spoil_its_folder(tmp_path):
    record(tmp_path, SCENES, "launch", "gemm", 5)
    (tmp_path / "empty.tape").touch()
    (tmp_path / "cut.tape").write_bytes(b"\x89GT")
    assert not report(tmp_path)["health"]["clean"]
    starts = [row["start_ns"] for row in operations(tmp_path)]
    assert len(starts) == 5
    assert max(starts) < 300e9


def test_a_requeued_job_of_one_task_is_read_without_its_first_run(tmp_path):
    for restarts, count in ((0, 1), (1, 10), (1, 100)):
        job = {"SLURM_JOB_ID": 7, "SLURM_PROCID": 0, "SLURM_RESTART_COUNT": restarts}
        record(tmp_path, SCENES, "launch", "gemm", count, env=job)
    assert report(tmp_path)["health"]["operations"] == 110
