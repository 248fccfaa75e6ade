"""A device that lives in the CPU's memory, but is as strict as a GPU about where tensors are."""

from weakref import WeakSet

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

SIMULATED = torch.device("xpu")  # any type but the CPU's
INDEXING = (Tensor.__getitem__, Tensor.__setitem__)


def tensors_in(value):
    if isinstance(value, list | tuple):
        return [tensor for part in value for tensor in tensors_in(part)]
    return [value] if isinstance(value, Tensor) else []


class SimulatedDevice(TorchFunctionMode):
    """Marks the storage of each tensor that is on the device."""

    def __init__(self):
        super().__init__()
        self._held = WeakSet()

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), function.__name__
        tensors = tensors_in([args, list(kwargs.values())])
        there = any(map(self._holds, tensors))
        if function == Tensor.device.__get__:
            return SIMULATED if there else function(*args)
        if function is Tensor.cpu:
            return self._move(args[0], False)
        if function is Tensor.to:
            device, dtype, *_ = torch._C._nn._parse_to(*args[1:], **kwargs)
            if len(args) > 1 and isinstance(args[1], Tensor):
                device = SIMULATED if self._holds(args[1]) else device
            moved = self._move(args[0], device == SIMULATED) if device else args[0]
            return self._mark(moved.to(dtype or moved.dtype), self._holds(moved))
        if there and name in ("numpy", "__array__"):
            raise TypeError("A tensor on the device cannot be read as an array.")
        operands = tensors
        if function in INDEXING and self._holds(args[0]):  # it takes indices from anywhere
            operands = [args[0], *(value for value in args[2:] if isinstance(value, Tensor))]
        strays = [tensor for tensor in operands if tensor.ndim and not self._holds(tensor)]
        if there and strays and name not in ("copy_", "__set__", "_has_compatible_shallow_copy_type"):
            raise RuntimeError(f"{name} was given tensors on two devices.")
        if "device" in kwargs and kwargs["device"] is not None and name != "_parse_to":
            there, kwargs["device"] = torch.device(kwargs["device"]) == SIMULATED, "cpu"
        return self._mark(function(*args, **kwargs), there and name != "copy_")

    def _holds(self, tensor):
        return tensor.untyped_storage() in self._held

    def _move(self, tensor, there):
        if self._holds(tensor) == there:
            return tensor
        return self._mark(tensor.clone(), there)

    def _mark(self, result, there):
        if there:
            self._held |= map(Tensor.untyped_storage, tensors_in(result))
        return result
