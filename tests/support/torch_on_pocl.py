"""Makes PyTorch on the CPU look as it does on a GPU: each operator launches a PoCL kernel.

    with torch_on_pocl.Operators():
        trainer.train()

Kernels are named for a few sorts of operator, since PoCL compiles each name. Reading a number, as
item() does, waits for a download. Views launch nothing. The frame that launches is in no file, so
the innermost line is the framework's or the program's, as on a GPU.
"""

import kernels
from torch.utils._python_dispatch import TorchDispatchMode

SORTS = {
    "gemm": ("mm", "addmm", "bmm", "convolution", "convolution_backward"),
    "attention": ("_scaled_dot_product_flash_attention_for_cpu", "_softmax"),
    "reduce": ("sum", "mean", "argmax", "linalg_vector_norm", "_log_softmax"),
    "gather": ("embedding", "index", "gather", "index_select"),
}
KERNELS = {operator: kernel for kernel, operators in SORTS.items() for operator in operators}


class Operators(TorchDispatchMode):
    """A gemm takes `gemm_us`, and all else `other_us`."""

    def __init__(self, gemm_us=40, other_us=5):
        super().__init__()
        self.gemm_us, self.other_us = gemm_us, other_us
        for kernel in (*SORTS, "elementwise"):
            kernels.prepare(kernel)

    @classmethod
    def _should_skip_dynamo(cls):
        """Else PyTorch wraps the method below in frames that no GPU program has."""
        return False

    def __torch_dispatch__(self, operator, types, arguments=(), keywords=None):
        name = operator.overloadpacket.__name__
        if name == "_local_scalar_dense":
            kernels.download(4)
        elif not (operator.is_view or operator.namespace != "aten" or "empty" in name):
            kernel = KERNELS.get(name, "elementwise")
            kernels.launch(kernel, self.gemm_us if kernel == "gemm" else self.other_us)
        return operator(*arguments, **(keywords or {}))

    __torch_dispatch__.__code__ = __torch_dispatch__.__code__.replace(co_filename="<operators>")
