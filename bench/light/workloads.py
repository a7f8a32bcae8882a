"""Times a workload for each line of its input: workloads.py NAME [light|stopped].

With a mode it records itself. It stops after its first turn, or at the line `exact`, whose turn it
then records through CUPTI: one kernel can differ by 4% between two processes.
"""

import json
import os
import sys
import time
from collections.abc import Callable

import torch
from torch.nn import functional

TURN_SECONDS = float(os.environ.get("TURN_SECONDS", "0.25"))
EXACT_SECONDS = 2  # the mean of a shorter turn is at the mercy of one slow kernel
REPLAYS_A_WAIT = 16
HEAD = 128
Step = Callable[[], object]


class DecoderLayer(torch.nn.Module):
    """Llama's, for one new token of four sequences."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.query, self.key, self.value, self.out = (
            torch.nn.Linear(width, width, bias=False) for _ in range(4)
        )
        self.gate, self.up = (torch.nn.Linear(width, width * 7 // 2, bias=False) for _ in range(2))
        self.down = torch.nn.Linear(width * 7 // 2, width, bias=False)
        self.scale, self.cos, self.sin = (
            torch.nn.Parameter(torch.rand(size)) for size in (width, HEAD, HEAD)
        )

    def norm(self, x: torch.Tensor) -> torch.Tensor:
        wide = x.float()
        return self.scale * (wide * (wide.square().mean(-1, True) + 1e-6).rsqrt()).to(x.dtype)

    def turn(self, x: torch.Tensor) -> torch.Tensor:
        first, second = x.chunk(2, -1)
        return x * self.cos + torch.cat([-second, first], -1) * self.sin

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        normed = self.norm(x)
        query, key, value = (
            part(normed).view(4, -1, 1, HEAD) for part in (self.query, self.key, self.value)
        )
        mixed = functional.scaled_dot_product_attention(self.turn(query), self.turn(key), value)
        x = x + self.out(mixed.reshape(x.shape))
        normed = self.norm(x)
        return x + self.down(functional.silu(self.gate(normed)) * self.up(normed))


def awaited(work: Step, repeats: int = 1) -> Step:
    def step() -> None:
        for _ in range(repeats):
            work()
        torch.cuda.synchronize()

    return step


def decoding(width: int, depth: int) -> dict[str, Step]:
    """Layers share four sets of weights, so that many workers fit on one GPU."""
    with torch.device("cuda"):
        layers = [DecoderLayer(width).bfloat16() for _ in range(4)]
        token = torch.randn(4, 1, width).bfloat16()
    model = torch.nn.Sequential(*(layers[i % 4] for i in range(depth)))
    graph = torch.cuda.CUDAGraph()
    with torch.no_grad():
        model(token)
        with torch.cuda.graph(graph):
            model(token)
    replay = lambda alive=(model, token): graph.replay()  # noqa: E731
    return {"awaited": awaited(replay), "queued": awaited(replay, REPLAYS_A_WAIT)}


def training(width: int, batch: int, length: int) -> dict[str, Step]:
    with torch.device("cuda"):
        layers = [
            torch.nn.TransformerEncoderLayer(width, 8, 4 * width, dropout=0.0, batch_first=True)
            for _ in range(4)
        ]
        tokens = torch.randn(batch, length, width).bfloat16()
    model = torch.nn.Sequential(*layers).bfloat16()
    # Were it to learn, its gradients would get so small that the optimiser's division slows down.
    optimiser = torch.optim.AdamW(model.parameters(), 0.0)

    def step() -> None:
        optimiser.zero_grad()
        model(tokens).float().square().mean().backward()
        optimiser.step()

    return {"step": awaited(step)}


def small_ops() -> dict[str, Step]:
    small = torch.zeros(16, device="cuda")
    return {"thousand": awaited(lambda: small.add_(1), 1000)}


WORKLOADS = {
    "small decode": lambda: decoding(1024, 8),
    "large decode": lambda: decoding(4096, 36),
    "GPU-bound": lambda: training(2048, 8, 1024),
    "host-bound": lambda: training(512, 8, 128),
    "small ops": small_ops,
}


def take_turn(name: str, step: Step, least_seconds: float) -> dict[str, float]:
    """The mean, since a median would leave out the steps that are timed."""
    with torch.cuda.nvtx.range(f"turn {name}"):
        count, began = 0, time.perf_counter()
        while (seconds := time.perf_counter() - began) < least_seconds:
            step()
            count += 1
    return {name: seconds / count * 1e3, f"steps {name}": count}


def main(workload: str, mode: str = "") -> None:
    torch.manual_seed(0)
    recording = None
    if mode:
        import gputape

        recording = gputape.record("run.tape", light=True)
    steps = WORKLOADS[workload]()
    for step in steps.values():
        for _ in range(3):
            step()
    # Cores differ in speed by more than is to be measured. Only this thread is bound.
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    print(json.dumps({"pid": os.getpid()}), flush=True)
    for line in sys.stdin:
        is_exact = line.strip() == "exact"
        if recording and is_exact:
            recording.stop()
            recording = gputape.record("exact.tape")
        figures: dict[str, float] = {}
        for name, step in steps.items():
            figures |= take_turn(
                name, step, (EXACT_SECONDS if is_exact else TURN_SECONDS) / len(steps)
            )
        if recording and (is_exact or mode == "stopped"):
            recording.stop()
            recording = None
        print(json.dumps(figures), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
