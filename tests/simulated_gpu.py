"""A stand-in for a GPU: the CPU computes, while tensors claim to be on CUDA and obey its rules on mixing devices.

It finds a tensor or a generator on the wrong device, and counts what makes the host wait. Its graphs repeat
the recorded operations on the same memory, as CUDA's do. It says nothing of CUDA's kernels, memory or speed.
"""

import contextlib
from unittest import mock

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

CUDA = torch.device("cuda", 0)
READS = {"item", "tolist", "equal", "allclose", "__bool__", "__int__", "__float__", "__index__"}
# These wait too, because their shapes depend on values.
READS |= {"nonzero", "unique", "masked_select", "bincount", "repeat_interleave"}
MAY_MIX = {"copy_", "__set__", "_has_compatible_shallow_copy_type"}
AUTOCAST = ("autocast", "is_autocast_enabled", "get_autocast_dtype")


def on_gpu(tensor):
    return getattr(tensor.untyped_storage(), "on_gpu", False)


def placed(result):
    for tensor in tree_leaves(result):
        if isinstance(tensor, Tensor):
            tensor.untyped_storage().on_gpu = True
    return result


def is_cuda(device):
    return torch.device(device).type == "cuda"


def parse_to(*arguments, **keywords):
    device, *rest = torch._C._nn._parse_to(*arguments, **keywords)
    like_gpu = arguments and isinstance(arguments[0], Tensor) and on_gpu(arguments[0])
    return CUDA if like_gpu else device, *rest


def as_on_cpu(name):
    function = getattr(torch, name)
    return lambda device, *arguments, **keywords: function("cpu", *arguments, **keywords)


class Generator(torch.Generator):
    def __new__(cls, device="cpu"):
        return super().__new__(cls)

    def __init__(self, device="cpu"):
        self.on_gpu = is_cuda(device)


class SimulatedGpu(TorchFunctionMode):
    waits = 0
    uploaded = 0  # values

    def __torch_function__(self, function, types, arguments=(), keywords=None):
        name, keywords = function.__name__, dict(keywords or {})
        if name == "__get__":
            return self.attribute(function, *arguments)
        if name in ("to", "cpu", "cuda"):
            return self.move(name, *arguments, **keywords)
        if name == "_parse_to":
            return parse_to(*arguments, **keywords)
        if name == "pin_memory":
            pinned = arguments[0].clone()
            pinned.untyped_storage().pinned = True
            return pinned
        tensors = [each for each in tree_leaves((arguments, keywords)) if isinstance(each, Tensor)]
        gpu = any(map(on_gpu, tensors))
        if name in ("numpy", "__array__") and gpu:
            raise TypeError("can't convert cuda:0 device type tensor to numpy")
        self.waits += gpu and name in READS
        if name in ("__getitem__", "__setitem__"):  # a GPU's tensor takes indices and values from the host
            mixed = gpu and not on_gpu(tensors[0])
            self.waits += gpu and any(
                t.dtype == torch.bool or (t.ndim and not on_gpu(t)) for t in tensors[1:]
            )
        else:
            mixed = gpu and name not in MAY_MIX and any(each.ndim and not on_gpu(each) for each in tensors)
        if mixed:
            raise RuntimeError(f"Expected all tensors to be on the same device, in {name}")
        if keywords.get("device") is not None:
            gpu, keywords["device"] = is_cuda(keywords["device"]), "cpu"
        self.waits += name == "copy_" and on_gpu(tensors[0]) != on_gpu(tensors[1])
        self.waits += gpu and name in ("tensor", "as_tensor", "new_tensor")
        if keywords.get("generator") is not None and getattr(keywords["generator"], "on_gpu", False) != gpu:
            raise RuntimeError(f"The generator of {name} is on the wrong device")
        result = function(*arguments, **keywords)
        return placed(result) if gpu and name not in MAY_MIX else result

    def attribute(self, getter, tensor):
        if not on_gpu(tensor):
            return getter(tensor)
        claims = {"device": CUDA, "is_cuda": True, "is_cpu": False}
        return claims.get(getter.__self__.__name__, placed(getter(tensor)))

    def move(self, name, tensor, *arguments, **keywords):
        device, dtype, non_blocking, layout = parse_to(*(arguments if name == "to" else [name]), **keywords)
        gpu = on_gpu(tensor) if device is None else is_cuda(device)
        queued = gpu and non_blocking and getattr(tensor.untyped_storage(), "pinned", False)
        self.waits += gpu != on_gpu(tensor) and not queued
        self.uploaded += tensor.numel() * (gpu and not on_gpu(tensor))
        copy, layout = gpu != on_gpu(tensor), layout or torch.preserve_format
        result = tensor.to(dtype or tensor.dtype, copy=copy, memory_format=layout)
        return placed(result) if gpu else result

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
    answers = {"is_available": True, "device_count": 1, "get_device_name": "simulated GPU"}
    answers |= dict.fromkeys(("empty_cache", "manual_seed", "get_rng_state", "set_rng_state"))
    with (
        mock.patch.multiple(torch.cuda, **{name: mock.Mock(return_value=v) for name, v in answers.items()}),
        mock.patch.multiple(torch, Generator=Generator, **{name: as_on_cpu(name) for name in AUTOCAST}),
        SimulatedGpu() as gpu,
        mock.patch("torch.cuda.synchronize", gpu.synchronize),
        mock.patch.multiple(
            torch.cuda, Stream=mock.Mock(), current_stream=mock.Mock(), stream=mock.MagicMock()
        ),
        mock.patch.multiple(torch.cuda, CUDAGraph=Graph, graph=lambda graph, stream: capturing(gpu, graph)),
    ):
        yield gpu
