"""Times the workloads once for each line of input, and answers with a line of JSON."""

import contextlib
import json
import os
import sys
import time
from collections.abc import Callable

import torch
import triton
import triton.language as tl
from transformer import VOCABULARY, Transformer


@triton.jit
def fill(values, BLOCK: tl.constexpr):
    tl.store(values + tl.arange(0, BLOCK), 1.0)


def seconds_each(action: Callable[[], object], count: int) -> float:
    action()
    torch.cuda.synchronize()
    began = time.perf_counter()
    for _ in range(count):
        action()
    torch.cuda.synchronize()
    return (time.perf_counter() - began) / count


def main() -> None:
    model = Transformer().to("cuda", torch.bfloat16)
    optimiser = torch.optim.AdamW(model.parameters())
    tokens = torch.randint(VOCABULARY, (8, 64), device="cuda")  # so few that the host sets the pace
    values = torch.zeros(64, device="cuda")

    def step() -> None:
        torch.nn.functional.cross_entropy(model(tokens).flatten(0, 1), tokens.flatten()).backward()
        optimiser.step()
        optimiser.zero_grad()

    def launch() -> None:
        fill[(1,)](values, BLOCK=64)

    step()
    launch()
    print(json.dumps({"pid": os.getpid()}), flush=True)
    for _ in sys.stdin:
        with contextlib.ExitStack() as stack:
            if "--profile" in sys.argv:
                stack.enter_context(torch.profiler.profile(record_shapes="--shapes" in sys.argv))
            figures = {
                "a training step, ms": seconds_each(step, 10) * 1e3,
                "a Triton launch, µs": seconds_each(launch, 2000) * 1e6,
            }
        print(json.dumps(figures), flush=True)


main()
