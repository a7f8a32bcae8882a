"""Backward passes on PyTorch's own autograd thread, which it starts for a device made in Python."""

import contextlib
import ctypes
import sys
import threading
import time

import torch
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

kernels, gputape = ctypes.CDLL(sys.argv[1]), ctypes.CDLL(sys.argv[2])
_setup_privateuseone_for_python_backend("toy")


def on_device():
    return torch._C._acc.create_empty_tensor((2,), torch.float32)


@contextlib.contextmanager
def scope(name):
    gputape.gputape_scope_begin(name.encode())
    yield
    gputape.gputape_scope_end()


class Operator(torch.autograd.Function):
    @staticmethod
    def forward(context, x, action):
        context.action = action
        return on_device()

    @staticmethod
    def backward(context, gradient):
        assert threading.current_thread() is not threading.main_thread()
        context.action()
        return torch.ones(2), None


def forward(action):
    return Operator.apply(torch.ones(2, requires_grad=True), action)


def launch():
    kernels.kernels_launch(b"fast", 0)


def with_bystander():
    bystander = threading.Thread(target=launch)
    bystander.start()
    bystander.join()
    launch()


def reentrant():
    with torch.enable_grad():
        forward(launch).backward(on_device())
    launch()


def outlive_many_names():
    """Long enough for the collector to forget a name that the process has evicted."""
    for burst in range(3):
        for number in range(200_000):
            gputape.gputape_mark(b"request %d %d" % (burst, number))
        time.sleep(1)


def other_caller(output):
    with scope("other"):
        output.backward(on_device())  # another thread


with scope("step"), scope("first"):
    forward(launch).backward(on_device())  # first
with scope("second"):
    forward(with_bystander).backward(on_device())  # second
forward(launch).backward(on_device())  # no scope
with scope("checkpoint"):
    forward(reentrant).backward(on_device())  # reentrant
with scope("waiting"):
    caller = threading.Thread(target=other_caller, args=[forward(launch)])
    caller.start()
    caller.join()
with scope("epoch"):
    outlive_many_names()
    forward(launch).backward(on_device())  # old scope
with scope("grad"):
    x = torch.ones(2, requires_grad=True)
    torch.autograd.grad(Operator.apply(x, launch), x, on_device())  # grad
kernels.kernels_wait()
# PyTorch aborts, recorded or not, if its thread is still freeing the last graph when Python ends.
time.sleep(0.5)
