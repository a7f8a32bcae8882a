"""habits.py NAME: real libraries with one fault each, or with its remedy already in use."""

import random
import sys
import time

import torch


def products(count):
    matrix = torch.ones(4096, 4096, device="cuda", dtype=torch.bfloat16)
    for _ in range(count):
        matrix @ matrix


def cupy_sources():
    import cupy

    values = cupy.ones(1 << 26, dtype=cupy.float32)
    for _ in range(8):
        factor = random.random()  # so that no cache on disk has it
        scale = cupy.ElementwiseKernel("float32 x", "float32 y", f"y = x * {factor}f", "scale")
        for _ in range(100):
            scale(values, values)  # the fault of cupy_sources
    cupy.cuda.Device().synchronize()


def triton_constants():
    import triton
    import triton.language as tl

    globals()["tl"] = tl

    @triton.jit
    def fill(values, LENGTH: tl.constexpr):
        places = tl.arange(0, 1024)
        tl.store(values + places, 1.0, places < LENGTH)

    values = torch.ones(1024, device="cuda")
    for _ in range(12):
        fill[(1,)](values, random.randrange(1 << 30))  # the fault of triton_constants
        products(100)


def skipped_graphs():
    @torch.compile(mode="reduce-overhead")
    def grow(values):
        for _ in range(20):
            values.copy_((values @ values).tanh())

    values = torch.ones(32, 32, device="cuda")
    for _ in range(1000):
        grow(values)


def static_cache():
    from transformers import LlamaConfig, LlamaForCausalLM

    config = LlamaConfig(hidden_size=1024, intermediate_size=4096, num_hidden_layers=2)
    with torch.device("cuda"):
        model = LlamaForCausalLM(config).bfloat16().eval()
    for _ in range(6):
        ids = torch.randint(5, 32000, (4, 128), device="cuda")
        lengths = {"max_new_tokens": 64, "min_new_tokens": 64}
        model.generate(ids, do_sample=False, cache_implementation="static", **lengths)


class Images(torch.utils.data.Dataset):
    def __len__(self):
        return 480

    def __getitem__(self, _):
        time.sleep(0.004)
        return torch.ones(3, 224, 224)


def load(**options):
    for batch in torch.utils.data.DataLoader(Images(), 8, **options):
        batch.to("cuda", non_blocking=True)
        products(20)


def no_workers():
    load()


def few_workers():
    load(num_workers=2, pin_memory=True)


globals()[sys.argv[1]]()
torch.cuda.synchronize()
