"""A made-up run with a host profile whose every figure is known.

The main thread starts up for 1 s, and then has ten steps. In each a kernel runs for 20 ms while the
thread is blocked; then it runs for 10 ms, waits 4 ms for a processor and 6 ms for the GIL."""

from support.simulation import MS, SCRIPT, SECOND, Program

STEPS = 10
THREADING = "/usr/lib/python3.12/threading.py"


def profiled_run(path):
    program = Program(pid=7)
    tape, process = program.tape, program.thread.process
    program.thread = tape.thread(process, tid=7)
    hog, idler = (tape.thread(process, tid=tid) for tid in (8, 9))
    program.started(SECOND)
    program.profile(SECOND, 1, "<module>", late=0, tick=100 * MS)
    worker = tape.thread(tape.define("process", pid=20, parent_pid=7, host="host"), tid=20)
    worker.emit("property", subject=worker.process, key="role", value="worker")
    waiting = [("Thread.run", THREADING, 1010, ""), ("Event.wait", THREADING, 655, "")]
    for _ in range(STEPS):
        program.kernel("gemm", 20 * MS, line=10)
        program.now = program.free - 20 * MS
        program.profile(40 * MS, 40, "hold", thread=hog)
        program.profile(40 * MS, waiting, state="blocked", thread=idler)
        program.profile(40 * MS, [("load", SCRIPT, 50, "")], thread=worker)
        program.profile(20 * MS, 11, state="blocked")
        program.profile(10 * MS, 12)
        program.profile(4 * MS, 12, state="queued")
        program.profile(6 * MS, 13, state="gil", holder=(hog, 40))
    return program.write(path)
