"""The stacks and launches of PyTorch's training, for a simulated Program. A launch takes 100 us."""

from support.simulation import SCRIPT, US

PACKAGES = "/venv/lib/python3.12/site-packages"


def in_package(module, function, number):
    return function, f"{PACKAGES}/{module}", number


def line(number, depth=1):
    """A line of the script, within `depth` blocks."""
    return [("<module>", SCRIPT, number, "    " * depth + f"statement_{number}()")]


CALL = in_package("torch/nn/modules/module.py", "Module._call_impl", 1790)


def model_at(caller, number):
    return [*caller, CALL, ("Net.forward", "/home/me/net.py", number)]


def layer_of(caller, number=50):
    return [*model_at(caller, 21), CALL, ("Layer.forward", "/home/me/net.py", number)]


def forward(program, caller, layers=4, **work):
    """Two launches for each layer, and two more."""
    program.kernel("embed", 100 * US, line=model_at(caller, 20))
    for _ in range(layers):
        program.kernel("gemm", 100 * US, line=layer_of(caller, 50), **work)
        program.kernel("gelu", 100 * US, line=layer_of(caller, 51))
    program.kernel("head", 100 * US, line=model_at(caller, 22))


def backward(program, caller):
    """Three launches."""
    stack = [*caller, in_package("torch/_tensor.py", "Tensor.backward", 630)]
    for _ in range(3):
        program.kernel("gradient", 100 * US, line=stack)


def update(program, caller):
    """Two launches."""
    step = in_package(
        "torch/optim/optimizer.py", "Optimizer.profile_hook_step.<locals>.wrapper", 500
    )
    for number in 60, 61:
        stack = [*caller, step, in_package("torch/optim/adam.py", "_multi_tensor_adam", number)]
        program.kernel("update", 100 * US, line=stack)


def train_step(program):
    """1.5 ms of work, at lines 10 to 12."""
    forward(program, line(10))
    backward(program, line(11))
    update(program, line(12))
