"""Children are recorded however they are started, or else named."""

import re
import subprocess
import sys

import pytest
from support.harness import BUILD, GPUTAPE, dump, gputape, need, record, report, run
from support.opencl import scene
from support.scenes import SCENES, kernels

LAUNCH = [str(SCENES), "launch", "child", "7"]
# It says which process it is, starts OpenCL, and lives long enough to be seen.
OPENCL = "import os, time, pyopencl; print(os.getpid()); pyopencl.create_some_context(False); "


def warnings(tape):
    return [note["text"] for note in report(tape)["health"]["notes"] if note["level"] == "warning"]


def missed(tape):
    return {
        int(pid): text for text in warnings(tape) for pid in re.findall(r"^Process (\d+)", text)
    }


@pytest.mark.parametrize(
    "start",
    [
        "subprocess.run(words, env={})",
        "subprocess.run(['env', '-i', *words])",
        "subprocess.run(['sh', '-c', 'env -i \"$@\"', 'sh', *words], env={'PATH': '/usr/bin'})",
        "os.waitpid(os.posix_spawn(words[0], words, {}), 0)",
        "os.waitpid(os.posix_spawnp(words[0], words, {}), 0)",
        "os.execve(os.open(words[0], os.O_RDONLY), words, {})",
        "os.environ.clear(); os.execv(words[0], words)",
    ],
)
def test_a_child_with_its_own_environment_is_recorded(tape, start):
    record(tape, sys.executable, "-c", f"import os, subprocess; words = {LAUNCH}; {start}")
    assert kernels(tape) == {"child": 7}
    assert warnings(tape) == []


def test_such_a_child_is_hooked_and_gets_the_options(tape):
    record(tape, "env", "-i", "PATH=/usr/bin", *scene("count", 100), flags=["--stacks", "native"])
    assert report(tape)["health"]["operations"] >= 100
    assert "main" in {frame["function"] for frame in dump(tape, "frame")}


def test_such_a_child_keeps_its_own_values_and_gets_none_of_the_users(tape):
    theirs = "LD_PRELOAD=libm.so.6", "PYTHONPATH=/theirs", "WGPU_DEBUG=0", "PLAIN=a b"
    users = {"TOKEN": "private", "PYTHONPATH": "/private", "XDG_DATA_DIRS": "/private"}
    printed = record(tape, "env", "-i", *theirs, need("printenv"), env=users).stdout
    found = dict(line.split("=", 1) for line in printed.split("\n")[:-1])
    assert "private" not in printed
    assert found["LD_PRELOAD"].startswith("libm.so.6:")
    assert found["PYTHONPATH"] == f"{BUILD.resolve()}/lib/gputape/python:/theirs"
    assert found["XDG_DATA_DIRS"].endswith(":/usr/local/share:/usr/share")
    assert (found["WGPU_DEBUG"], found["PLAIN"]) == ("0", "a b")


def test_a_list_that_a_script_replaces_gets_our_part_back(tape):
    hooked = "import sys; print('gputape_hooks' in sys.modules, '/theirs' in sys.path)"
    script = f'PYTHONPATH=/theirs "{sys.executable}" -c "{hooked}"'
    assert record(tape, "sh", "-c", script).stdout == "True True\n"


def test_a_program_that_starts_itself_until_a_list_is_its_own_comes_to_an_end(tape):
    source = """
import os, sys
if os.environ["PYTHONPATH"] != "/theirs":
    os.execve(sys.executable, sys.orig_argv, {**os.environ, "PYTHONPATH": "/theirs"})
"""
    record(tape, sys.executable, "-c", source, timeout=60)


def test_an_empty_collector_variable_leaves_a_child_alone(tape):
    assert record(tape, "env", "-i", "GPUTAPE_COLLECTOR=", "env").stdout == "GPUTAPE_COLLECTOR=\n"


def test_a_child_of_a_program_that_cannot_be_preloaded_is_named(tape):
    start = "env", "-u", "LD_PRELOAD", "env", "-i", "PATH=/usr/bin", sys.executable, "-c"
    pid = int(record(tape, *start, OPENCL + "time.sleep(3)").stdout)
    assert "without gputape's variables" in missed(tape)[pid]
    gputape("report", "--strict", tape, status=1)


def test_a_child_whose_api_was_told_of_no_layer_is_named(tape):
    start = "env", "-u", "OPENCL_LAYERS", "-u", "OCL_ICD_FILENAMES", sys.executable, "-c"
    pid = int(record(tape, *start, OPENCL + "time.sleep(8)").stdout)
    assert "did not load gputape" in missed(tape)[pid]


@pytest.mark.parametrize("uses_gpu", [True, False])
def test_a_child_that_cannot_reach_the_recorder_is_named_if_it_uses_a_gpu(tmp_path, tape, uses_gpu):
    unshare = [need("unshare"), "--map-root-user", "--net", "--mount"]
    if run(*unshare, "true", status=None).returncode:
        pytest.skip("namespaces are not allowed here")
    hide = "sh", "-c", 'mount -t tmpfs none "${GPUTAPE_COLLECTOR%/*}" && exec "$@"', "sh"
    source = (OPENCL if uses_gpu else "import time; ") + "time.sleep(3)"
    pids = record(tape, *unshare, *hide, sys.executable, "-c", source).stdout.split()
    assert list(missed(tape)) == [int(pid) for pid in pids]
    assert all("network" in text for text in missed(tape).values())


def test_children_that_use_no_gpu_or_are_recorded_get_no_warning(tape):
    linked = "import pyopencl, time; time.sleep(1)"
    script = f"""{OPENCL}
import subprocess, sys
subprocess.run(["env", "-u", "LD_PRELOAD", "env", "-i", sys.executable, "-c", {linked!r}])
subprocess.run({LAUNCH})
os.fork() or (time.sleep(1), os._exit(0))
os.wait()
"""
    record(tape, sys.executable, "-c", script)
    assert warnings(tape) == []


@pytest.mark.parametrize("inner", [LAUNCH, ["true"]], ids=["gpu", "none"])
def test_a_nested_recorder_is_named_if_it_took_gpu_work(tmp_path, tape, inner):
    nested = subprocess.list2cmdline([str(GPUTAPE), "record", "-o", "inner.tape", "--", *inner])
    record(tape, "sh", "-c", f"'{SCENES}' launch outer 1; {nested}", cwd=tmp_path)
    assert kernels(tape) == {"outer": 1}
    assert kernels(tmp_path / "inner.tape") == ({"child": 7} if inner == LAUNCH else {})
    assert ["nested" in text for text in missed(tape).values()] == [True] * (inner == LAUNCH)


@pytest.mark.parametrize(
    ("variables", "rank"),
    [
        ("LOCAL_RANK=1", 1),
        ("LOCAL_RANK=1 NODE_RANK=0 WORLD_SIZE=2 SLURM_PROCID=0 SLURM_NTASKS=1", 1),
        ("LOCAL_RANK=1 SLURM_PROCID=0 SLURM_LOCALID=0", 1),
        ("LOCAL_RANK=1 NODE_RANK=1 LOCAL_WORLD_SIZE=4", 5),
        ("LOCAL_RANK=1 WORLD_SIZE=8 SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=2", 5),
        ("LOCAL_RANK=1 WORLD_SIZE=8 SLURM_PROCID=5 SLURM_STEP_NUM_TASKS=8", 5),
        ("LOCAL_RANK=1 OMPI_COMM_WORLD_RANK=5 OMPI_COMM_WORLD_LOCAL_RANK=1", 5),
        ("LOCAL_RANK=1 RANK=7 SLURM_PROCID=0", 7),
        ("LOCAL_RANK=1 NODE_RANK=1 WORLD_SIZE=8", None),
    ],
)
def test_a_worker_has_its_own_rank(tape, variables, rank):
    record(tape, "env", *variables.split(), *LAUNCH)
    assert [process["rank"] for process in report(tape)["health"]["processes"]] == [rank]
