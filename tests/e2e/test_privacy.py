"""However a tape is made, only its owner can read it, also through a port,
and it holds little of the environment."""

import http.client
import os
import re
import stat
import sys

import pytest
from support import tracy
from support.harness import GPUTAPE, dump, eventually, record, report, run
from support.scenes import SCENES, meet, playing, recording

WORK = ["begin", "step", "launch", "k", 1, "end", "wait"]
SAVED_WORK = [*WORK, "sleep", 400, *WORK, "trigger", "now"]
# Each is set to its own name, so that any that reaches a tape is found by it.
KEPT = {
    "LOCAL_RANK",
    "WORLD_SIZE",
    "OMPI_COMM_WORLD_SIZE",
    "PMIX_NAMESPACE",
    "SLURM_RESTART_COUNT",
    "TORCHELASTIC_RESTART_COUNT",
    "CUDA_VISIBLE_DEVICES",
    "HIP_VISIBLE_DEVICES",
    "ROCR_VISIBLE_DEVICES",
    "SLURM_JOB_ID",
    "SLURM_STEP_ID",
    "TORCHELASTIC_RUN_ID",
}
PRIVATE = {
    "AWS_SECRET_ACCESS_KEY",
    "HF_TOKEN",
    "HOME",
    "USER",
    "PWD",
    "MASTER_ADDR",
    "SLURM_JWT",
    "NCCL_SOCKET_IFNAME",
    "CUDA_CACHE_PATH",
    "GPUTAPE_UNKNOWN",
    "PYTHONPATH",
    "LD_LIBRARY_PATH",
}

WAYS = {
    "record": [[GPUTAPE, "record", "-o", "a.tape", SCENES, *WORK]],
    "a new name": [[GPUTAPE, "record", SCENES, *WORK]],
    "a folder": [[GPUTAPE, "record", "-o", "new/folder/", SCENES, *WORK]],
    "kept and saved": [[GPUTAPE, "record", "--keep", "1s", "-o", "kept", SCENES, *SAVED_WORK]],
    "from inside": [[SCENES, "start", "a.tape", *WORK, "stop", 0, -1]],
    "kept from inside": [
        [SCENES, "start", "kept,--keep=1s", *WORK, "trigger", "now", "stop", 0, -1]
    ],
    "exported": [
        [GPUTAPE, "record", "-o", "a.tape", SCENES, *WORK],
        [GPUTAPE, "export", "a.tape", "-o", "copy.tape"],
        [GPUTAPE, "export", "a.tape", "--format", "tape", "-o", "folder/"],
    ],
    "over a file that all can read": [
        ["touch", "a.tape", "copy.tape"],
        [GPUTAPE, "record", "--force", "-o", "a.tape", SCENES, *WORK],
        [GPUTAPE, "export", "a.tape", "--force", "-o", "copy.tape"],
    ],
}


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize("way", WAYS)
def test_a_tape_is_its_owner_s_and_holds_only_the_listed_variables(tmp_path, way):
    variables = {name: f"<{name}>" for name in KEPT | PRIVATE}
    for command in WAYS[way]:
        run(*command, cwd=tmp_path, env=variables, preexec_fn=lambda: os.umask(0))
    if "kept" in way:
        (saved,) = eventually(lambda: list(tmp_path.glob("kept/saved/*/*.tape")))
        assert list(tmp_path.glob("kept/*.segment")) and report(saved)["health"]["operations"]
    tapes = [path for path in tmp_path.rglob("*") if path.suffix in (".tape", ".segment")]
    assert {mode(path) for path in tapes} == {0o600}
    found = set()
    for path in tapes:
        text = " ".join(name["text"] for name in dump(path, "name"))
        found |= {name for name, value in variables.items() if value in text}
    assert found == KEPT


# Prints how many bytes it was answered with, as the user nobody. Only root can become that.
STRANGER = """
import os, socket, sys
os.setuid(65534)
with socket.socket(socket.AF_INET6 if ":" in sys.argv[1] else socket.AF_INET) as viewer:
    viewer.connect((sys.argv[1], int(sys.argv[2])))
    viewer.sendall(b"TracyPrf" + (82).to_bytes(4, "little"))
    print(len(viewer.recv(1)))
"""


@pytest.mark.skipif(os.geteuid(), reason="only root can be another user")
@pytest.mark.parametrize("live", [False, True])
def test_tracy_serves_its_owner_and_no_other_user(tape, live):
    if live:
        server = recording(tape, *WORK, "meet", flags=["--tracy=0"])
    else:
        record(tape, SCENES, *WORK)
        server = playing(GPUTAPE, "tracy", tape, "--port", 0)
    with server as process:
        port = tracy.served_port(process)
        answer = run(sys.executable, "-c", STRANGER, "127.0.0.1", port, env={"SUDO_UID": None})
        assert answer.stdout == "0\n"
        assert "not known to be yours" in process.stderr.readline()
        viewer = tracy.Viewer(port)
        viewer.read_until(lambda: len(viewer.gpu_zones) == 1)
        viewer.close()


def test_metrics_hold_no_command_scope_folder_or_secret(tape):
    kernel = "pass /home/ada/scene token=first-value"
    steps = ["begin", "customer-ada", "launch", kernel, 100, "end", "wait", "meet"]
    with recording(tape, *steps, flags=["--metrics", "0"]) as process:
        port = int(re.search(r":(\d+)/metrics", process.stderr.readline())[1])
        meet(process)

        def scrape():
            connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
            connection.request("GET", "/metrics")
            text = connection.getresponse().read().decode()
            connection.close()
            return text if 'kernel="pass' in text else None

        text = eventually(scrape)
    assert 'kernel="pass scene token=***"' in text
    for private in "ada", "-value", SCENES.name, tape.name:
        assert private not in text
