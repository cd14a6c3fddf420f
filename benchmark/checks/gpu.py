"""CUDA's rules on mixing devices, without a GPU: the CPU computes, while tensors claim to be on CUDA."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

CUDA = torch.device("cuda", 0)
_MAY_MIX = {"copy_", "view_as", "expand_as", "reshape_as", "__set__", "_has_compatible_shallow_copy_type"}
_INDEXING = {"__getitem__", "__setitem__", "index_put", "index_put_"}


class WrongDeviceError(RuntimeError):
    """A real GPU would have raised this. It is not `certain` if the pretence may have lost track of a tensor."""

    def __init__(self, message: str, certain: bool = True) -> None:
        super().__init__(message)
        self.certain = certain


def on_gpu(tensor: Tensor) -> bool:
    return getattr(tensor.untyped_storage(), "on_gpu", False)


def _is_stray(tensor: Tensor) -> bool:
    return getattr(tensor.untyped_storage(), "stray", False)


def marked(values: Any, **marks: bool) -> Any:
    """Mark tensors as `on_gpu`, or as `stray`: made with no word on their device, and so on any machine's CPU."""
    for tensor in tensors_in(values):
        vars(tensor.untyped_storage()).update(marks)
    return values


def tensors_in(values: Any) -> list[Tensor]:
    return [each for each in tree_leaves(values) if isinstance(each, Tensor)]


class PretendGpu(TorchFunctionMode):
    """Within this context a tensor can be moved to CUDA, and is then refused beside one that was not."""

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, arguments: Any = (), keywords: Any = None
    ) -> Any:
        name, keywords = function.__name__, dict(keywords or {})
        if name == "__get__":
            return _attribute(function, *arguments)
        if name in ("to", "cpu", "cuda"):
            return self.move(name, *arguments, **keywords)
        if name == "_parse_to":
            return _parse_to(*arguments, **keywords)
        if name == "type_as":
            return self.move("to", *arguments)
        if name == "pin_memory":
            return arguments[0].clone()
        return _compute(function, arguments, keywords)

    def move(self, name: str, tensor: Tensor, *arguments: Any, **keywords: Any) -> Tensor:
        device, dtype, _, layout = _parse_to(*(arguments if name == "to" else [name]), **keywords)
        gpu = on_gpu(tensor) if device is None else device.type == "cuda"
        layout = layout or torch.preserve_format
        result = tensor.to(dtype=dtype or tensor.dtype, copy=gpu != on_gpu(tensor), memory_format=layout)
        stray = _is_stray(tensor) and device is None
        return marked(result, on_gpu=True) if gpu else marked(result, stray=stray)


def _compute(function: Callable[..., Any], arguments: Any, keywords: dict[str, Any]) -> Any:
    """Refuse what CUDA would refuse, and mark the result with the device that it would be on."""
    name = function.__name__
    tensors = tensors_in((arguments, keywords))
    on_cpu = [each for each in tensors if each.ndim and not on_gpu(each)]
    gpu = any(map(on_gpu, tensors))
    stray = not tensors or any(map(_is_stray, on_cpu))
    # A GPU's tensor takes indices from the host, and any tensor takes values from anywhere.
    indexes_cpu = name in _INDEXING and not on_gpu(tensors[0])
    if indexes_cpu:
        mixed = any(each.ndim and on_gpu(each) for each in tensors_in(arguments[1]))
    else:
        mixed = gpu and bool(on_cpu) and name not in _MAY_MIX | _INDEXING
    if name in ("numpy", "__array__") and gpu:
        raise WrongDeviceError("a tensor on the GPU cannot become a NumPy array")
    if mixed:
        raise WrongDeviceError(f"{name} was given tensors on the CPU and on the GPU", certain=stray)
    if keywords.get("device") is not None:
        gpu = torch.device(keywords["device"]).type == "cuda"
        stray = False
        keywords["device"] = "cpu"
    if keywords.get("generator") is not None and getattr(keywords["generator"], "on_gpu", False) != gpu:
        raise WrongDeviceError(f"the generator of {name} is on the wrong device", certain=False)
    result = function(*arguments, **keywords)
    if name in _MAY_MIX or indexes_cpu:
        return marked(result, stray=stray)
    if gpu:
        return marked(result, on_gpu=True)
    left_gpu = any(map(on_gpu, tensors))
    return marked(result.clone() if left_gpu else result, stray=stray)


def _attribute(getter: Any, tensor: Tensor) -> Any:
    if not on_gpu(tensor):
        return getter(tensor)
    claims = {"device": CUDA, "is_cuda": True, "is_cpu": False}
    return claims.get(getter.__self__.__name__, marked(getter(tensor), on_gpu=True))


def _parse_to(*arguments: Any, **keywords: Any) -> tuple[Any, ...]:
    device, *rest = torch._C._nn._parse_to(*arguments, **keywords)
    like_gpu = arguments and isinstance(arguments[0], Tensor) and on_gpu(arguments[0])
    return CUDA if like_gpu else device, *rest
