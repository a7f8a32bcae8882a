"""Makes tapes with known contents, through the product's own writer.

    tape = Tape()
    main = tape.thread(tape.process(pid=7))
    queue = tape.queue(tape.device(main.process, "GPU"))
    with main.scope("step", 0, 1000):
        launch = main.launch(10, 20, stack=tape.stack(("train", "train.py", 3)))
    main.operation(launch, tape.work("gemm"), queue, 30, 130)
    tape.write(path)

`define` and `emit` take any entry of src/format/events/; a str stands for a name.
"""

import contextlib
import itertools
import struct

from support.harness import BUILD, run

OPERATION_KINDS = ["kernel", "copy", "fill", "draw", "graph", "submit", "pass", "zone", "map"]
CALL_KINDS = ["launch", "wait", "allocate", "free", "compile", "acquire", "present", "communicate"]
CUDA = 1
UNKNOWN_COUNT = 0xFFFFFFFF


class Tape:
    def __init__(self, origin_unix_ns=1_800_000_000 * 10**9):
        self.origin_unix_ns = origin_unix_ns
        self.lines = []
        self.ids = {}
        self.serials = itertools.count(1)

    def fields(self, fields):
        def number(value):
            if isinstance(value, str | bytes):
                return self.name(value)
            if isinstance(value, float):
                return struct.unpack("Q", struct.pack("d", value))[0]
            return int(value) % 2**64

        return " ".join(f"{field}={number(value)}" for field, value in fields.items())

    def intern(self, line):
        if line not in self.ids:
            self.ids[line] = len(self.ids) + 1
            self.lines.append(f"0 {line}")
        return self.ids[line]

    def name(self, text):
        data = text.encode(errors="surrogateescape") if isinstance(text, str) else text
        return self.intern(f"name length={data.hex()}") if data else 0

    def define(self, event, /, **fields):
        return self.intern(f"{event} {self.fields(fields)}")

    def emit(self, event, thread_id=0, /, **fields):
        """A REAL field needs a float."""
        line = f"{thread_id} {event} {self.fields(fields)}"
        self.lines.append(line)

    def process(self, pid=100, host="host", rank=None, command="program"):
        return self.define(
            "process",
            pid=pid,
            serial=next(self.serials),
            host=host,
            command=command,
            rank_plus_one=0 if rank is None else rank + 1,
        )

    def thread(self, process, tid=100, name=None):
        thread = Thread(self, process, tid)
        if name:
            thread.emit("property", subject=thread.id, key="name", value=name)
        return thread

    def device(self, process, name="GPU", ordinal=0, uuid="", api=CUDA):
        return self.define(
            "device", process=process, api=api, ordinal=ordinal, name=name, uuid=uuid
        )

    def queue(self, device, number=1, clock=0):
        return self.define("queue", device=device, number=number, clock=clock)

    def work(self, name, kind="kernel", **fields):
        return self.define("work", kind=OPERATION_KINDS.index(kind), name=name, **fields)

    def stack(self, *frames):
        """Each frame is (function, file, line) or that and its source text, outermost first."""
        stack = 0
        for function, file, line, *source in frames:
            frame = self.define(
                "frame",
                function=function,
                file=file,
                line=line,
                source="".join(source),
                language=int(file[-3:] != ".so"),
            )
            stack = self.define("stack", parent=stack, frame=frame)
        return stack

    def write(self, path, segment_ns=0):
        """With `segment_ns`, a segment ends at the first `drained` record after that long."""
        text = "".join(f"{line}\n" for line in self.lines)
        run(BUILD / "tests" / "make_tape", path, self.origin_unix_ns, segment_ns, input=text)
        return path


class Thread:
    def __init__(self, tape, process, tid):
        self.tape, self.process, self.depth = tape, process, 0
        self.id = tape.define("thread", process=process, serial=next(tape.serials), tid=tid)

    def emit(self, event, /, **fields):
        self.tape.emit(event, self.id, **fields)

    @contextlib.contextmanager
    def scope(self, name, begin, end, kind=0):
        self.depth += 1
        self.emit("scope_begin", depth=self.depth, time=begin, name=name, kind=kind)
        yield
        self.emit("scope_end", depth=self.depth, time=end)
        self.depth -= 1

    def call(self, name, kind, start, end, stack=0, api=CUDA, launch=0, **end_fields):
        kind = CALL_KINDS.index(kind) if isinstance(kind, str) else kind
        begin = {"name": name, "launch": launch, "stack": stack, "api": api, "kind": kind}
        self.emit("call_begin", time=start, depth=1, **begin)
        self.emit("call_end", time=end, depth=1, **end_fields)

    def launch(self, start, end, name="cuLaunchKernel", operations=1, **fields):
        launch = next(self.tape.serials)
        self.call(name, "launch", start, end, launch=launch, operations=operations, **fields)
        return launch

    def operation(self, launch, work, queue, start, end, **fields):
        self.emit(
            "operation", launch=launch, work=work, queue=queue, start=start, end=end, **fields
        )
