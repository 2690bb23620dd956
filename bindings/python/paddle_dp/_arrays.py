"""Between the frameworks' arrays and the extension module, without copying."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from paddle_dp import _native

if TYPE_CHECKING:
    from paddle_dp._native import Exported

Array = Any
"""A tensor of PyTorch or Paddle, a NumPy array, or any other object with a buffer or with DLPack on the CPU."""


class Card(NamedTuple):
    number: int
    current_stream: Callable[[], int]

    def use_current_stream(self) -> None:
        _native.set_stream(self.current_stream())


def _lend_torch(tensor: Array) -> tuple[object, Card | None]:
    torch = sys.modules["torch"]
    if tensor.is_conj() or tensor.is_neg():
        raise ValueError("a lazily conjugated or negated tensor is not supported; use resolve_conj() or resolve_neg()")
    card = None
    if tensor.is_cuda:
        number = tensor.get_device()
        card = Card(number, lambda: torch.cuda.current_stream(number).cuda_stream)
    return torch.utils.dlpack.to_dlpack(tensor), card


def _lend_paddle(tensor: Array) -> tuple[object, Card | None]:
    paddle = sys.modules["paddle"]
    card = None
    if tensor.place.is_gpu_place():
        number = tensor.place.gpu_device_id()
        card = Card(number, lambda: paddle.device.cuda.current_stream(number).cuda_stream)
    return paddle.utils.dlpack.to_dlpack(tensor), card


def _lend_other(array: Array) -> tuple[object, Card | None]:
    if array.__dlpack_device__()[0] != 1:  # kDLCPU
        raise ValueError(f"an array on a card must be PyTorch's or Paddle's, not a {type(array).__name__}")
    return array.__dlpack__(), None


@functools.cache
def _lender_of(kind: type) -> Callable[[Array], tuple[object, Card | None]]:
    def is_a(module: str, name: str) -> bool:
        return module in sys.modules and issubclass(kind, getattr(sys.modules[module], name))

    if is_a("torch", "Tensor"):
        if hasattr(kind, "trigger_wait"):  # The pending result of a functional collective.
            return lambda tensor: _lend_torch(tensor.trigger_wait())
        return _lend_torch
    if is_a("paddle", "Tensor"):
        return _lend_paddle
    # NumPy's DLPack refuses read-only arrays, which its buffers give.
    if hasattr(kind, "__dlpack__") and not is_a("numpy", "ndarray"):
        return _lend_other
    return lambda array: (array, None)


def lend(array: Array) -> tuple[object, Card | None]:
    """What the extension module takes for `array`, and the card that it lies on."""
    return _lender_of(array.__class__)(array)


class _ForNumpy:
    def __init__(self, exported: Exported, shape: tuple[int, ...], dtype: Any) -> None:
        self._owner, address, _ = exported
        self.__array_interface__ = {"version": 3, "shape": shape, "typestr": dtype.str, "data": (address, False)}


def as_numpy(exported: Exported, shape: tuple[int, ...], dtype: Any) -> Array:
    import numpy

    dtype = numpy.dtype(dtype)
    return numpy.empty(shape, dtype) if 0 in shape else numpy.asarray(_ForNumpy(exported, shape, dtype))


def like(model: Array, exported: Exported) -> Array:
    """A result as an array of the framework of `model`, which has the same type and the same shape after axis 0."""
    capsule, _, rows = exported
    for name in ("torch", "paddle"):
        if name in sys.modules and isinstance(model, sys.modules[name].Tensor):
            return sys.modules[name].utils.dlpack.from_dlpack(capsule)
    import numpy

    model = numpy.asarray(model)
    return as_numpy(exported, (rows, *model.shape[1:]), model.dtype)
