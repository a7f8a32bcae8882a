"""A simulated host thread and GPU queue, for tapes whose every gap is known.

    program = Program()
    with program.scope("step"):
        program.kernel("gemm", 100 * US, line=12)
        program.wait(line=13)
    program.write(path)

A launch takes LAUNCH_NS on the host, and its work starts LATENCY_NS after that at the earliest.
"""

import contextlib

from support.tapes import Tape

US, MS, SECOND = 1000, 1000_000, 1000_000_000
LAUNCH_NS, LATENCY_NS = 4 * US, 1 * US
HOST, PAGEABLE, PINNED, DEVICE = 1, 2, 3, 4
USER, MODULE, OPERATOR, BACKWARD, OPTIMISER, AUTOTUNE, KERNEL = range(7)
ENCLOSES, INVALID, REPLAYED = 1, 2, 32
GARBAGE_COLLECTION, QUEUE_WAIT = 8, 9
PROFILED, KNOWS_QUEUE, KNOWS_GIL, HOLDS_GIL = 1, 2, 4, 8
WAITER_CALL, WAITER_QUEUE, WAITER_LAUNCH = range(3)
AWAITS_UNKNOWN, AWAITS_NOTHING, AWAITS_QUEUE, AWAITS_LAUNCH, AWAITS_CONTEXT, AWAITS_HOST = range(6)
POSTED, SENT, RECEIVED = range(3)
SCRIPT = "/home/me/train.py"


def at(line):
    return f"{SCRIPT}:{line}"


class Program:
    def __init__(self, tape=None, uuid="", **process):
        self.tape = tape or Tape()
        self.thread = self.tape.thread(self.tape.process(**process))
        self.device = self.tape.device(self.thread.process, uuid=uuid)
        self.queue = self.tape.queue(self.device)
        self.now = self.free = SECOND

    def stack(self, line, function="train"):
        """`line` is a line of the script, a list of frames, or None."""
        if isinstance(line, int):
            line = [(function, SCRIPT, line, f"  statement_{line}()")]
        return self.tape.stack(*(line or ()))

    def set(self, key, value):
        self.thread.emit("property", subject=self.thread.process, key=key, value=value)

    def attributes(self, target, values):
        for key, value in values.items():
            given = {"text": value} if isinstance(value, str) else {"number": float(value)}
            self.thread.emit("attribute", target=target, key=key, **given)

    @contextlib.contextmanager
    def scope(self, name, kind=USER, **attributes):
        thread = self.thread
        thread.depth += 1
        thread.emit("scope_begin", depth=thread.depth, time=self.now, name=name, kind=kind)
        self.attributes(0, attributes)
        yield
        thread.emit("scope_end", depth=thread.depth, time=self.now)
        thread.depth -= 1

    def launch(self, line=None, takes=LAUNCH_NS, **fields):
        self.now += takes
        return self.thread.launch(self.now - takes, self.now, stack=self.stack(line), **fields)

    def operate(self, launch, work, duration, delay=0, **fields):
        start = max(self.free, self.now + LATENCY_NS) + delay
        self.free = start + duration
        self.thread.operation(launch, work, self.queue, start, self.free, **fields)

    def kernel(self, name, duration, line=None, counters=None, delay=0, **work):
        launch = self.launch(line)
        self.attributes(2, counters or {})
        self.operate(launch, self.tape.work(name, **work), duration, delay)

    def copy(self, source, destination, size, duration, line=None):
        work = self.tape.work("copy", "copy", source=source, destination=destination)
        self.operate(self.launch(line), work, duration, bytes=size)

    def capture(self, node, line=None):
        """Puts a launch into a graph."""
        self.thread.call("cuLaunchKernel", "launch", self.now, self.now + 1, flags=8)
        self.thread.emit("graph_node", stack=self.stack(line), time=self.now, graph=1, node=node)
        self.now += LAUNCH_NS

    def replay(self, kernels, line=None, takes=LAUNCH_NS):
        """Each kernel is a name and a duration. Their nodes count from 1."""
        launch = self.launch(line, takes, name="cuGraphLaunch", operations=len(kernels), flags=4)
        for node, (name, duration) in enumerate(kernels, 1):
            self.operate(launch, self.tape.work(name), duration, node=node, flags=REPLAYED)

    def call(self, kind, duration, line=None, **fields):
        self.thread.call("call", kind, self.now, self.now + duration, self.stack(line), **fields)
        self.now += duration

    def wait(self, line=None):
        self.call("wait", max(self.free - self.now, 0) + US, line)

    def pause(self, duration, line=None, function="train", running=True):
        """The host launches nothing. With a line, it is sampled there."""
        period = max(duration // 10, 1)
        for time in range(self.now + period, self.now + duration + 1, period) if line else ():
            sample = {"period_ns": period, "cpu_ns": period if running else 0}
            stack = self.stack(line, function)
            self.thread.emit("host_sample", stack=stack, time=time, thread=self.thread.id, **sample)
        self.now += duration

    def started(self, age, worker=False):
        """The process began `age` ago."""
        fields = {"process": self.thread.process, "age_ns": age, "worker": int(worker)}
        self.thread.emit("process_start", time=self.now, **fields)

    def profile(self, duration, line, function="train", state="running", **options):
        """The host profile of the next `duration`, which passes unless it is another `thread`'s.

        `state` is running, queued, gil or blocked. `holder` is a thread and its line. With
        `late`, it is instead the `duration` that ended so long ago, as start-up is told."""
        thread, late = options.get("thread", self.thread), options.get("late")
        fields = {"thread": thread.id, "stack": self.stack(line, function)}
        fields["flags"] = PROFILED | KNOWS_QUEUE | KNOWS_GIL | HOLDS_GIL * (state == "running")
        if "holder" in options:
            holder, place = options["holder"]
            fields |= {"holder": holder.id, "holder_stack": self.stack(place, "hold")}
        spent = {"running": "cpu_ns", "queued": "queued_ns", "gil": "gil_ns"}.get(state)
        tick = options.get("tick", 250 * MS if state == "blocked" else 2 * MS)
        for start in range(0, duration, tick):
            end = min(start + tick, duration)
            span = {"period_ns": end - start} | ({spent: end - start} if spent else {})
            if late is None:
                span["time"] = self.now + end
            else:
                span |= {"time": self.now, "late_ns": late + duration - end}
            self.thread.emit("host_sample", **span, **fields)
        if late is None and thread is self.thread:
            self.now += duration

    def memory(self, action, address, size=0, line=None, kind=DEVICE):
        self.now += US
        where = {"address": address, "device": self.device, "stack": self.stack(line), "kind": kind}
        action = ["allocate", "free", "fail"].index(action)
        self.thread.emit("memory", action=action, time=self.now, bytes=size, **where)

    def write(self, path):
        return self.tape.write(path)


class Streams(Program):
    """A program with several queues, whose dependencies are recorded.

    with program.on("copies"):
        program.copy(PINNED, DEVICE, 1 << 20, 500 * US)
        copied = program.event()
    program.queue_wait(copied)
    program.kernel("gemm", 100 * US)
    program.wait(event=program.event())
    """

    def __init__(self, tape=None, uuid="", **process):
        super().__init__(tape, uuid, **process)
        self.queues, self.frees = {"main": self.queue}, {}
        self.set("cuda.dependencies", "recorded")

    def costs(self, error=0.05, **figures):
        """Tracing's measured costs, by their names in format/costs.h."""
        for name, ns in figures.items():
            self.set(f"cost.cuda.{name}", f"{ns} {round(abs(ns) * error)}")

    @contextlib.contextmanager
    def on(self, name):
        """Work goes to the queue of this name meanwhile."""
        if name not in self.queues:
            self.queues[name] = self.tape.queue(self.device, len(self.queues) + 1)
        before = self.queue
        self.frees[before], self.queue = self.free, self.queues[name]
        self.free = self.frees.get(self.queue, SECOND)
        yield
        self.frees[self.queue], self.queue = self.free, before
        self.free = self.frees[before]

    def launch(self, line=None, takes=LAUNCH_NS, **fields):
        return super().launch(line, takes, **{"queue": self.queue} | fields)

    def event(self):
        """Stands for the queue's work so far."""
        self.now += 1
        return {"awaits": AWAITS_QUEUE, "source": self.queue, "until": self.now - 1}, self.free

    def depend(self, kind, duration, line, dependency, **end_fields):
        start, self.now = self.now, self.now + duration
        begin = {"name": "call", "stack": self.stack(line), "api": 1, "kind": kind}
        self.thread.emit("call_begin", time=start, depth=1, **begin)
        if dependency:
            self.thread.emit("dependency", time=self.now, since=start, **dependency)
        self.thread.emit("call_end", time=self.now, depth=1, **end_fields)

    def queue_wait(self, event, line=None):
        point, done = event
        waiter = {"waiter": WAITER_QUEUE, "queue": self.queue}
        self.depend(QUEUE_WAIT, US, line, point | waiter, queue=self.queue)
        self.free = max(self.free, done)

    def wait(self, line=None, event=None):
        """For an event, or else for the queue."""
        point, done = event or (None, self.free)
        self.depend(1, max(done - self.now, 0) + US, line, point, queue=0 if event else self.queue)

    def wait_for_device(self, line=None):
        done = max((self.frees | {self.queue: self.free}).values())
        point = {"awaits": AWAITS_CONTEXT, "device": self.device, "until": self.now}
        self.depend(1, max(done - self.now, 0) + US, line, point)

    def instantiate(self, follows):
        """`follows` has for each node, from 1, a list of the earlier nodes that it follows."""
        self.follows = follows
        for node, earlier in enumerate(follows, 1):
            for other in sorted(earlier) or [0]:
                self.thread.emit("graph_edge", time=self.now, graph=1, node=node, follows=other)

    def replay(self, kernels, line=None, takes=LAUNCH_NS, gap=0):
        """Each node starts `gap` after the last that it follows."""
        launch = self.launch(line, takes, name="cuGraphLaunch", operations=len(kernels), flags=4)
        begin, ends = max(self.free, self.now + LATENCY_NS), {}
        for node, (name, duration) in enumerate(kernels, 1):
            start = max([begin, *(ends[other] + gap for other in self.follows[node - 1])])
            ends[node] = start + duration
            work, fields = self.tape.work(name), {"node": node, "flags": REPLAYED}
            self.thread.operation(launch, work, self.queue, start, ends[node], **fields)
        self.free = max(ends.values())

    def message(self, sender, receiver, sequence, duration, line=None, receives=False):
        """A blocking send or receive."""
        start, self.now = self.now, self.now + duration
        name = "MPI_Recv" if receives else "MPI_Send"
        begin = {"name": name, "stack": self.stack(line), "api": 8, "kind": 7}
        fields = {"sender": sender, "receiver": receiver, "sequence": sequence}
        fields |= {"posted": start, "communicator": "world"}
        self.thread.emit("call_begin", time=start, depth=1, **begin)
        if not receives:
            self.thread.emit("message", stage=POSTED, time=start, **fields)
        self.thread.emit("message", stage=RECEIVED if receives else SENT, time=self.now, **fields)
        self.thread.emit("call_end", time=self.now, depth=1)
