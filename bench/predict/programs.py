"""Programs that can be run as they are, and with each of some changes really made."""

import contextlib
import importlib.util
import os
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import gputape
import torch

EXAMPLES = Path(__file__).resolve().parents[2] / "examples" / "pytorch"
BFLOAT = {"device": "cuda", "dtype": torch.bfloat16}

Step = Callable[[], object]
Turn = Callable[[], float]  # runs for a moment, and gives a step's nanoseconds


@dataclass
class Program:
    turns: dict[str, Turn]  # "" is the program as it is
    record: Step  # runs it as it is, with a scope around each step
    source: Path = Path(__file__)
    mark: str | None = None  # how the line of its fault ends, in the source
    alone: Step | None = None  # the operation that a change brings in, to be timed by itself


def awaited_turn(step: Step, count: int) -> float:
    """The step ends by waiting for the GPU."""
    times = []
    for _ in range(count):
        began = time.perf_counter_ns()
        step()
        times.append(time.perf_counter_ns() - began)
    return statistics.median(times)


def queued_turn(step: Step, count: int) -> float:
    torch.cuda.synchronize()
    began = time.perf_counter_ns()
    for _ in range(count):
        step()
    torch.cuda.synchronize()
    return (time.perf_counter_ns() - began) / count


def program_of(steps: dict[str, Step], count: int, turn: Callable[..., float]) -> Program:
    turns: dict[str, Turn] = {name: partial(turn, step, count) for name, step in steps.items()}
    return Program(turns, partial(turn, gputape.scope("step")(steps[""]), 6 * count))


def spin(seconds: float) -> None:
    end = time.perf_counter() + seconds
    while time.perf_counter() < end:
        pass


class Example:
    """Runs an example's own main(). Its loop is found by standing in for `range(STEPS)`."""

    def __init__(self, name: str) -> None:
        self.path = EXAMPLES / f"{name}.py"
        spec = importlib.util.spec_from_file_location(name, self.path)
        assert spec and spec.loader
        self.module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(self.module)
        vars(self.module)["range"] = self.range
        self.count, self.began, self.scoped = 0, 0, False

    def range(self, stop: int) -> Iterator[int] | range:
        return self.steps() if stop == self.module.STEPS else range(stop)

    def steps(self) -> Iterator[int]:
        torch.cuda.synchronize()
        self.began = time.perf_counter_ns()
        if not self.scoped:
            yield from range(self.count)
            return
        for step in range(self.count):
            with gputape.scope("step"):
                yield step

    def loop_ns(self, mended: bool, count: int, scoped: bool = False) -> int:
        self.count, self.scoped = count, scoped
        with contextlib.redirect_stdout(None):
            self.module.main(mended)
        return time.perf_counter_ns() - self.began

    def turn(self, mended: bool, few: int, many: int) -> float:
        """The difference leaves out the filling and draining of queues."""
        return (self.loop_ns(mended, many) - self.loop_ns(mended, few)) / (many - few)

    def program(self, plain: tuple[int, int], mended: tuple[int, int], recorded: int) -> Program:
        turns: dict[str, Turn] = {
            "": partial(self.turn, False, *plain),
            "mended": partial(self.turn, True, *mended),
        }
        return Program(
            turns, partial(self.loop_ns, False, recorded, True), self.path, "# the fault"
        )


def item_in_loop() -> Program:
    return Example("item_in_loop").program((20, 400), (20, 400), 2000)


def pageable_copies() -> Program:
    program = Example("pageable_copies").program((2, 8), (2, 14), 40)
    batch = torch.ones(4096, 8192, dtype=torch.bfloat16, pin_memory=True)
    program.alone = lambda: batch.to("cuda", non_blocking=True)
    return program


def slow_loader() -> Program:
    return Example("slow_loader").program((1, 4), (8, 24), 20)


def tiny_kernels() -> Program:
    program = Example("tiny_kernels").program((1, 9), (10, 200), 40)
    table = torch.ones(1024, 65536, device="cuda")
    program.alone = lambda: table.mul_(0.99)
    return program


def transformer(width: int, layers: int) -> torch.nn.Module:
    layer = partial(torch.nn.TransformerEncoderLayer, dropout=0.0, batch_first=True, **BFLOAT)
    return torch.nn.Sequential(*[layer(width, width // 64, 4 * width) for _ in range(layers)])


def graph_of(work: Step) -> Step:
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(3):
            work()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        work()
    return lambda: (graph.replay(), work)  # the graph needs the work's tensors alive


def eager_and_graph(work: Step) -> Program:
    def awaited(launch: Step) -> None:
        launch()
        torch.cuda.synchronize()

    steps: dict[str, Step] = {"": partial(awaited, work), "graph": partial(awaited, graph_of(work))}
    return program_of(steps, 16, awaited_turn)


def decoding() -> Program:
    model = transformer(1024, 12).requires_grad_(False)
    tokens = torch.randn(4, 1, 1024, **BFLOAT)
    return eager_and_graph(lambda: model(tokens))


def training_step(width: int, batch_size: int) -> Callable[[], torch.Tensor]:
    model = transformer(width, 4)
    optimiser = torch.optim.SGD(model.parameters(), lr=1e-4)
    batch = torch.randn(batch_size, 256, width, **BFLOAT)

    def train() -> torch.Tensor:
        optimiser.zero_grad()
        loss = model(batch).float().square().mean()
        loss.backward()
        optimiser.step()
        return loss.detach()

    return train


def small_training() -> Program:
    return eager_and_graph(training_step(512, 8))


def write_log() -> None:
    spin(0.004)


def large_training() -> Program:
    train = training_step(2048, 32)

    def step(reads: bool, logs: bool) -> None:
        loss = train()
        if reads:
            loss.item()  # reads the loss
        if logs:
            write_log()

    forms = {"": (True, True), "no read": (False, True), "no log": (True, False)}
    program = program_of({name: partial(step, *f) for name, f in forms.items()}, 5, queued_turn)
    program.mark = "# reads the loss"
    return program


def hidden_copy() -> Program:
    matrix, side = torch.randn(4096, 4096, **BFLOAT), torch.cuda.Stream()
    host = torch.empty(256 << 20, dtype=torch.uint8, pin_memory=True)
    device = host.to("cuda")

    def step(products: int, size: int) -> None:
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            device[:size].copy_(host[:size], non_blocking=True)
        for _ in range(products):
            matrix @ matrix
        torch.cuda.current_stream().wait_stream(side)
        device[:1024].add_(1)
        torch.cuda.synchronize()

    whole, quarter = len(host), len(host) // 4
    forms = {"": (10, whole), "products": (5, whole), "copy": (10, quarter), "both": (5, quarter)}
    return program_of({name: partial(step, *f) for name, f in forms.items()}, 10, awaited_turn)


def choose_token() -> None:
    spin(0.0002)


def reads() -> Program:
    matrix = torch.randn(4096, 4096, **BFLOAT)

    def step(waits: bool, chooses: bool) -> None:
        for _ in range(20):
            total = (matrix @ matrix).sum()
            if waits:
                total.item()  # reads the total
            if chooses:
                choose_token()
        torch.cuda.synchronize()

    forms = {"": (True, True), "no read": (False, True), "no choice": (True, False)}
    program = program_of({name: partial(step, *f) for name, f in forms.items()}, 8, awaited_turn)
    program.mark = "# reads the total"
    return program


def load_shard() -> None:
    time.sleep(0.008)


def retry_shard() -> None:
    time.sleep(0.012)


def two_ranks(rank: int, meeting_place: str) -> Program:
    """NCCL lets two ranks share a GPU if it takes them for two hosts."""
    os.environ.update(RANK=str(rank), WORLD_SIZE="2", NCCL_HOSTID=f"host{rank}")
    os.environ.update(NCCL_SOCKET_IFNAME="lo", NCCL_IB_DISABLE="1")
    torch.distributed.init_process_group(
        "nccl", f"file://{meeting_place}", rank=rank, world_size=2, device_id=torch.device("cuda:0")
    )
    matrix, gradients = torch.randn(2048, 2048, **BFLOAT), torch.ones(1 << 16, device="cuda")

    def step(late: bool, loads: bool) -> None:
        if loads:
            load_shard()
        if late and rank:
            retry_shard()
        matrix @ matrix
        torch.distributed.all_reduce(gradients)
        torch.cuda.synchronize()

    forms = {"": (True, True), "punctual": (False, True), "no load": (True, False)}
    return program_of({name: partial(step, *f) for name, f in forms.items()}, 5, awaited_turn)
