"""torch_faults.py NAME: real PyTorch with one fault on the host, and a PoCL kernel a step."""

import sys
import tempfile
import time

import kernels
import torch


class Slow(torch.utils.data.Dataset):
    def __len__(self):
        return 24

    def __getitem__(self, index):
        time.sleep(0.05)  # reads
        return index


def load(workers):
    for _ in torch.utils.data.DataLoader(Slow(), num_workers=workers):
        kernels.launch("gemm", 2000)
        kernels.wait()


def no_workers():
    load(0)


def one_worker():
    load(1)


def recompiles():
    @torch.compile(backend="eager", dynamic=False)
    def project(rows):
        return (rows * 2).sum()

    for step in range(100):
        project(torch.ones(8 + step // 20))  # compiles
        kernels.launch("gemm", 200)
        kernels.wait()


class Large:
    def __reduce__(self):
        time.sleep(0.2)
        return int, ()


def save(every):
    with tempfile.TemporaryDirectory() as folder:
        for step in range(1, 41):
            kernels.launch("gemm", 5000)
            kernels.wait()
            if step % every == 0:
                torch.save(Large(), f"{folder}/state.pt")  # saves


def saves_often():
    save(12)


def saves_once():
    save(25)


kernels.prepare("gemm")
globals()[sys.argv[1]]()
