"""Steps in the scope "measured", and a digest of their results: frameworks.py NAME."""

import contextlib
import hashlib
import os
import subprocess
import sys
import time

import gputape

STEPS = 40


def measure(step, wait, read):
    for _ in range(3):
        step()
    wait()
    with gputape.scope("measured"):
        for _ in range(STEPS):
            step()
            time.sleep(0.015)  # so that graphs get their twins
        wait()
    print(hashlib.sha256(read().tobytes()).hexdigest())


def pytorch(mode):
    import torch

    torch.manual_seed(0)
    layer = torch.nn.TransformerEncoderLayer(256, 4, 512, dropout=0.0, batch_first=True).cuda()
    x = torch.randn(4, 32, 256, device="cuda")
    optimiser = torch.optim.SGD(layer.parameters(), 0.01)
    model = (
        torch.compile(torch.nn.Sequential(layer.linear1, torch.nn.GELU()))
        if mode == "compiled"
        else layer
    )

    def step():
        optimiser.zero_grad(set_to_none=mode != "graphs")
        with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
            model(x).square().mean().backward()
        optimiser.step()

    if mode == "graphs":
        side, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            step()
        with torch.cuda.graph(graph, stream=side):
            step()
        step = graph.replay
    measure(step, torch.cuda.synchronize, lambda: layer.linear1.weight.detach().cpu().numpy())


def jax_steps():
    import jax

    def loss(weights, x):
        for layer in weights:
            x = jax.nn.gelu(x @ layer)
        return (x**2).mean()

    @jax.jit
    def update(weights, x):
        return [w - 0.1 * g for w, g in zip(weights, jax.grad(loss)(weights, x), strict=True)]

    weights = [jax.random.normal(jax.random.key(i), (256, 256)) / 16 for i in range(4)]
    x = jax.random.normal(jax.random.key(9), (64, 256))

    def step():
        weights[:] = jax.block_until_ready(update(weights, x))

    measure(step, lambda: None, lambda: jax.device_get(weights[0]))


def cupy_steps():
    import cupy

    state = [cupy.arange(256 * 256, dtype=cupy.float32).reshape(256, 256) / 65536]

    def step():
        spectrum = cupy.fft.fft2(state[0])
        state[0] = cupy.tanh(cupy.sort(abs(spectrum)) @ state[0] / 256)

    measure(step, cupy.cuda.Device().synchronize, lambda: state[0].get())


def rank(port):
    """Each has a host of its own in NCCL's eyes, so two can share one GPU."""
    import torch
    from torch import distributed

    distributed.init_process_group(
        "nccl", f"tcp://127.0.0.1:{port}", world_size=2, rank=int(os.environ["RANK"])
    )
    x, graph = (
        torch.full((1024,), float(distributed.get_rank()), device="cuda"),
        torch.cuda.CUDAGraph(),
    )

    def mix():
        distributed.all_reduce(x)
        x.mul_(0.45).add_(distributed.get_rank())

    mix()
    with torch.cuda.graph(graph, capture_error_mode="thread_local"):
        mix()
    measure(lambda: (graph.replay(), mix()), torch.cuda.synchronize, lambda: x.cpu().numpy())
    graph.reset()
    distributed.destroy_process_group()


def two_ranks():
    import socket

    with contextlib.closing(socket.create_server(("127.0.0.1", 0))) as server:
        port = server.getsockname()[1]
    shared = {
        **os.environ,
        "WORLD_SIZE": "2",
        "NCCL_SOCKET_IFNAME": "lo",
        "GLOO_SOCKET_IFNAME": "lo",
    }
    ranks = [
        subprocess.Popen(
            [sys.executable, __file__, "rank", str(port)],
            env={**shared, "RANK": str(number), "NCCL_HOSTID": f"host{number}"},
        )
        for number in range(2)
    ]
    sys.exit(max(abs(each.wait()) for each in ranks))


others = {"jax": jax_steps, "cupy": cupy_steps, "nccl": two_ranks, "rank": rank}
others[sys.argv[1]](*sys.argv[2:]) if sys.argv[1] in others else pytorch(sys.argv[1])
