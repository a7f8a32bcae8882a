"""The stacks that compiled programs get by default, with real compilers and OpenCL on PoCL."""

import platform
import shutil
import sys

import pytest
from support.harness import BUILD, ROOT, dump, gputape, need, record, report, run
from support.stacks import KERNELS, WITH_KERNELS, launched, line_with, places, script

PROGRAMS = ROOT / "tests" / "stacks"
FOLDER = KERNELS.parent
C_FLAGS = ["-g", f"-I{ROOT / 'tests'}", f"-L{FOLDER}", "-ltest_kernels", f"-Wl,-rpath,{FOLDER}"]
RUST_FLAGS = ["-g", "-O", f"-L{FOLDER}", "-ltest_kernels", f"-Clink-arg=-Wl,-rpath,{FOLDER}"]


def build(folder, compiler, source, *flags):
    need(KERNELS)
    run(need(compiler), source, *flags, "-o", folder / "program", cwd=folder)
    return folder / "program"


def functions(row):
    return [function for function, _ in places(row)]


@pytest.mark.parametrize(
    ("file", "compiler", "flags"),
    [
        ("solver.c", "cc", ["-O2", *C_FLAGS]),
        ("solver.cpp", "c++", ["-O2", *C_FLAGS]),
        ("solver.f90", "gfortran", ["-O2", "-fstack-arrays", *C_FLAGS]),
        ("solver.rs", "rustc", RUST_FLAGS),
    ],
    ids=["C", "C++", "Fortran", "Rust"],
)
def test_each_language_has_its_lines_and_their_text(tape, tmp_path, file, compiler, flags):
    source = PROGRAMS / "languages" / file
    record(tape, build(tmp_path, compiler, source, *flags))
    rows = launched(tape)
    assert len(rows) == 3
    for row in rows:
        own = [line for _, path, line in row["frames"] if path == str(source)]
        assert own[-1] == line_with(source, "relaxes")
        assert line_with(source, "steps") in own
    texts = {frame["source"] for frame in dump(tape, "frame") if frame["file"] == str(source)}
    assert source.read_text().splitlines()[line_with(source, "relaxes") - 1].strip() in texts


def test_waits_copies_allocations_and_compiling_have_stacks(tape, tmp_path):
    source = tmp_path / "calls.c"
    source.write_text(
        '#include "opencl/kernels.h"\nint main(void) {\n'
        'kernels_prepare("fast");\nkernels_upload(64);\nkernels_allocate(64);\nkernels_wait();\n}\n'
    )
    record(tape, build(tmp_path, "cc", source, *C_FLAGS))

    def line_in_main(stack):
        return line_in_main(stack["parent"]) if stack["parent"] else stack["frame"]["line"]

    lines = {call["name"]: line_in_main(call["stack"]) for call in dump(tape, "call_begin")}
    names = ["clBuildProgram", "clEnqueueWriteBuffer", "clCreateBuffer", "clFinish"]
    assert [lines[name] for name in names] == [3, 4, 5, 6]


@pytest.mark.parametrize("debug", ["-g", "-g0"])
def test_a_program_without_debug_information_is_told_how_to_get_lines(tape, tmp_path, debug):
    run(need("strip"), "-g", need(KERNELS), "-o", tmp_path / KERNELS.name)
    program = build(tmp_path, "cc", PROGRAMS / "languages" / "solver.c", *C_FLAGS, debug)
    record(tape, program, env={"LD_LIBRARY_PATH": tmp_path})
    said = gputape("report", tape, "--view", "lines").stdout
    assert ("build it with -g" in " ".join(said.split())) == (debug == "-g0")


@pytest.mark.parametrize("build_as", ["cc -O0", "cc -O2", "clang -O2"])
def test_every_launch_has_its_own_path(tape, tmp_path, build_as):
    compiler, level = build_as.split()
    program = build(
        tmp_path, compiler, PROGRAMS / "paths.c", level, *C_FLAGS, "-fno-optimize-sibling-calls"
    )
    paths = record(tape, program, 3000).stdout.split()
    rows = launched(tape)
    found = ["".join(f[-1] for f in functions(row) if f.startswith("shape_")) for row in rows]
    assert len(paths) == 3000 and found == paths
    assert {functions(row)[0] for row in rows} == {"main"}


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it has x86 code")
def test_a_stack_ends_where_its_callers_cannot_be_found(tape, tmp_path):
    flags = ["-O2", "-fno-optimize-sibling-calls", *C_FLAGS]
    record(tape, build(tmp_path, "cc", PROGRAMS / "odd_frames.c", *flags))
    stacks = [functions(row)[: functions(row).index("launch")] for row in launched(tape)]
    assert stacks[:4] == stacks[4:]
    handler, coroutine, generated, switched = stacks[:4]
    assert handler[:2] == ["main", "in_handler"] and handler[-1] == "handle"
    assert coroutine == ["(outer frames cut)"]
    assert generated == ["(outer frames cut)", "(unknown code)"]
    assert switched == ["(outer frames cut)", "switch_stack"]


@pytest.mark.parametrize("kind", ["python", "none"])
def test_a_compiled_program_can_go_without_stacks(tape, kind):
    record(tape, need(BUILD / "tests" / "native_stacks"), flags=["--stacks", kind])
    assert {row["stack"] for row in launched(tape)} == {""}


def test_in_python_only_a_thread_without_python_frames_has_native_ones(tape, tmp_path):
    source = tmp_path / "worker.c"
    source.write_text(
        '#include "opencl/kernels.h"\n#include <pthread.h>\n'
        'static void *work(void *unused) { kernels_launch("fast", 0); return unused; }\n'
        "void run(void) { pthread_t t; pthread_create(&t, 0, work, 0); pthread_join(t, 0); }\n"
    )
    library = build(tmp_path, "cc", source, "-shared", "-fPIC", *C_FLAGS)
    body = f"import ctypes\nlaunch('fast', 0)\nctypes.CDLL('{library}').run()\n"
    record(tape, sys.executable, script(tmp_path, body), env=WITH_KERNELS)
    in_python, in_worker = launched(tape)
    assert {path.rpartition(".")[2] for _, path, _ in in_python["frames"]} == {"py"}
    assert places(in_worker)[0] == ("work", 3)


# Reading debug information takes until the program says that it has launched all.
SLOW_SYMBOLS = """#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdlib.h>
#include <unistd.h>
void *dwfl_module_getdwarf(void *module, void *bias) {
    write(2, "slowed\\n", 7);
    while (access(getenv("LAUNCHED"), F_OK)) usleep(10000);
    return ((void *(*)(void *, void *))dlsym(RTLD_NEXT, __func__))(module, bias);
}
"""
STEADY = """#include "opencl/kernels.h"
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
int main(void) {
    for (int i = 0; i < 30000; i++) {
        kernels_launch("fast", 0);
        if (i % 200 == 199) kernels_wait(), usleep(10000);
    }
    return !fopen(getenv("LAUNCHED"), "w");
}
"""


def test_nothing_is_lost_while_debug_information_is_read(tape, tmp_path):
    (tmp_path / "slow.c").write_text(SLOW_SYMBOLS)
    (tmp_path / "steady.c").write_text(STEADY)
    slow = build(tmp_path, "cc", "slow.c", "-shared", "-fPIC").rename(tmp_path / "slow.so")
    env = {"LD_PRELOAD": slow, "LAUNCHED": tmp_path / "launched"}
    program = build(tmp_path, "cc", "steady.c", *C_FLAGS)
    # The buffer holds half of its records.
    assert "slowed" in record(tape, program, flags=["--buffer", "2MB"], env=env).stderr
    (row,) = report(tape, "--strict", "--view", "kernels")["kernels"]
    assert row["count"] == 30000 and ".c:" in row["line"]


# What nvcc makes of `blas::saxpy<<<...>>>()` and links into a program, by the names that it uses.
AS_BY_NVCC = """#include <dlfcn.h>
#define FRAME(name, symbol, call) void name(void) __asm__(symbol); void name(void) { call; }
static void (*launch)(const char *, long);
FRAME(inner, "libcudart_static_0a1b2c", launch("fast", 0))
FRAME(api, "__cudaLaunchKernel", inner())
FRAME(stub, "_Z31__device_stub__ZN4blas5saxpyEvv", api())
FRAME(twin, "_ZN4blasL5saxpyEv", stub())
FRAME(through_twin, "_Z4stepv", twin())
FRAME(past_twin, "_Z5solvev", stub())
FRAME(named_alike, "_Z9cudaCheckv", api())
int main(int count, char **arguments) {
    void *driver = dlopen(arguments[1], RTLD_NOW);
    launch = dlsym(driver, "kernels_launch");
    through_twin(), past_twin(), named_alike();
    ((void (*)(void))dlsym(driver, "kernels_wait"))();
}
"""


def test_a_cuda_launch_has_neither_the_runtimes_frames_nor_its_kernels(tape, tmp_path):
    (tmp_path / "launches.c").write_text(AS_BY_NVCC)
    driver = shutil.copy(need(KERNELS), tmp_path / "libcuda.so.1")
    record(tape, build(tmp_path, "cc", "launches.c", "-g", "-ldl"), driver)
    innermost = [functions(row)[1:] for row in launched(tape)]
    assert innermost == [["step()"], ["solve()"], ["cudaCheck()"]]
