"""A stand-in for a GPU, on which whole runs can train.

To the product's rules on mixing devices, it adds a count of what makes the host wait, and graphs that repeat
the recorded operations on the same memory, as CUDA's do. It says nothing of CUDA's kernels, memory or speed.
"""

import contextlib
from unittest import mock

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from benchmark.checks.gpu import PretendGpu, on_gpu, tensors_in

READS = {"item", "tolist", "equal", "allclose", "__bool__", "__int__", "__float__", "__index__"}
# These wait too, because their shapes depend on values.
READS |= {"nonzero", "unique", "masked_select", "bincount", "repeat_interleave"}
AUTOCAST = ("autocast", "is_autocast_enabled", "get_autocast_dtype")
ANSWERS = {
    "is_available": True,
    "device_count": 1,
    "get_device_name": "simulated GPU",
    "is_bf16_supported": True,
    "is_current_stream_capturing": False,
}


def as_on_cpu(name):
    function = getattr(torch, name)
    return lambda device, *arguments, **keywords: function("cpu", *arguments, **keywords)


class Generator(torch.Generator):
    def __new__(cls, device="cpu"):
        return super().__new__(cls)

    def __init__(self, device="cpu"):
        self.on_gpu = torch.device(device).type == "cuda"


class SimulatedGpu(PretendGpu):
    waits = 0
    uploaded = 0  # values

    def __torch_function__(self, function, types, arguments=(), keywords=None):
        result, name = super().__torch_function__(function, types, arguments, keywords), function.__name__
        tensors = tensors_in((arguments, keywords))
        if name == "pin_memory":
            result.untyped_storage().pinned = True
        elif name in READS:
            self.waits += any(map(on_gpu, tensors))
        elif name in ("__getitem__", "__setitem__") and on_gpu(tensors[0]):
            self.waits += any(t.dtype == torch.bool or (t.ndim and not on_gpu(t)) for t in tensors[1:])
        elif name == "copy_":
            self.waits += on_gpu(tensors[0]) != on_gpu(tensors[1])
        elif name in ("tensor", "as_tensor", "new_tensor"):
            self.waits += on_gpu(result)
        return result

    def move(self, name, tensor, *arguments, **keywords):
        result = super().move(name, tensor, *arguments, **keywords)
        up, down = on_gpu(result) > on_gpu(tensor), on_gpu(result) < on_gpu(tensor)
        queued = keywords.get("non_blocking") and getattr(tensor.untyped_storage(), "pinned", False)
        self.waits += down or (up and not queued)
        self.uploaded += tensor.numel() * up
        return result

    def synchronize(self):
        self.waits += 1


class Graph(TorchDispatchMode):
    """Recording has to run the operations, so it keeps what they overwrite and puts that back."""

    replays = 0

    def __init__(self):
        super().__init__()
        self.operations, self.overwritten = [], []

    def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
        for value, argument in zip(arguments, function._schema.arguments, strict=False):
            if argument.alias_info and argument.alias_info.is_write:
                self.overwritten.append((value.detach(), value.clone()))
        result = function(*arguments, **keywords or {})
        if not function.is_view:
            self.operations.append((function, arguments, keywords or {}, result))
        return result

    @torch.no_grad()
    def replay(self):
        Graph.replays += 1
        with torch._C.DisableTorchFunction():
            for function, arguments, keywords, result in self.operations:
                for old, new in zip(
                    tree_leaves(result), tree_leaves(function(*arguments, **keywords)), strict=True
                ):
                    if old is not None and old.data_ptr() != new.data_ptr():
                        old.copy_(new)


@contextlib.contextmanager
def capturing(gpu, graph):
    before = gpu.waits, gpu.uploaded
    with graph:
        yield
    if (gpu.waits, gpu.uploaded) != before:
        raise RuntimeError("operation not permitted when stream is capturing")
    with torch._C.DisableTorchFunction():
        for tensor, value in reversed(graph.overwritten):
            tensor.copy_(value)


@contextlib.contextmanager
def simulated_gpu():
    answers = ANSWERS | dict.fromkeys(("empty_cache", "manual_seed", "get_rng_state", "set_rng_state"))
    with (
        mock.patch.multiple(torch.cuda, **{name: mock.Mock(return_value=v) for name, v in answers.items()}),
        mock.patch.multiple(torch, Generator=Generator, **{name: as_on_cpu(name) for name in AUTOCAST}),
        SimulatedGpu() as gpu,
        mock.patch("torch.cuda.synchronize", gpu.synchronize),
        mock.patch.multiple(torch.cuda, current_stream=mock.Mock(), stream=mock.MagicMock()),
        mock.patch.multiple(torch.cuda, CUDAGraph=Graph, graph=lambda graph, stream: capturing(gpu, graph)),
        mock.patch("benchmark.training.replayed.lane", lambda number: number),
    ):
        yield gpu
