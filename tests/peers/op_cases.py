"""What a case of check_ops.py is, and the random draws that cases are made from."""

import math
import random
from collections.abc import Callable
from dataclasses import dataclass, field

import torch

FLOATS = (torch.float32, torch.float64, torch.float16, torch.bfloat16)
INTEGERS = (torch.uint8, torch.int32, torch.int64)
FAMILIES = []


def family(*types):
    """Registers a generator of cases, which is given a `Draw` for each of these types in turn."""

    def register(make):
        FAMILIES.append((make, types))
        return make

    return register


@dataclass
class Case:
    op: str
    reference: Callable  # Takes the layer, if there is one, and the inputs.
    inputs: list  # Tensors, numbers or None.
    options: dict = field(default_factory=dict)
    # How an output comes about: "copied" from the inputs, rounded "pointwise", "summed" from many terms, or through
    # "chained" ops that each round to the type. The tolerance follows from it.
    kind: str = "summed"
    layer: torch.nn.Module | None = None
    # The inputs that may get extreme values. By default, all the floating ones.
    open_inputs: tuple | None = None
    differentiable: bool = True
    extreme: str = "ordinary"


class Draw(random.Random):
    def __init__(self, seed, dtype):
        super().__init__(seed)
        torch.manual_seed(self.getrandbits(32))
        self.dtype = dtype

    def flag(self):
        return self.random() < 0.5

    def maybe(self, value):
        return value if self.flag() else None

    def size(self, least=0):
        return self.choice([n for n in (0, 1, 1, 2, 2, 3, 3, 4, 5, 8, 17, 33) if n >= least])

    def shape(self, least_rank=0, most_rank=4, least=0):
        rank = self.randint(least_rank, most_rank)
        sizes = [self.size(least) if axis < 2 else self.randint(1, 3) for axis in range(rank)]
        return self.sample(sizes, rank)

    def part_of(self, shape):
        """A shape that broadcasts to `shape`."""
        return [self.choice([n, n, 1]) for n in shape[self.choice([0, 0, 1, len(shape)]) :]]

    def axis(self, x):
        return self.randrange(-x.dim(), x.dim())

    def values(self, *shape, dtype=None, scale=1):
        dtype = dtype or self.dtype
        if dtype.is_floating_point:
            return (torch.randn(shape, dtype=torch.float64) * scale).to(dtype)
        return torch.randint(0 if dtype == torch.uint8 else -9, 10, shape, dtype=dtype)

    def tied(self, *shape, dtype=None):
        """Values of which many are equal, or zero."""
        x = self.values(*shape, dtype=dtype)
        return (x * 2).round() / 2 if x.is_floating_point() else x

    def indices(self, count, *shape):
        return torch.randint(max(count, 1), shape, dtype=self.choice(INTEGERS))

    def mask(self, *shape):
        return (torch.rand(shape) < 0.7).to(self.choice(INTEGERS))

    def mix_in_extremes(self, case):
        """Puts one kind of extreme value at a few places of one input."""
        tensors = {i: x for i, x in enumerate(case.inputs) if isinstance(x, torch.Tensor) and x.numel()}
        floating = [i for i, x in tensors.items() if x.is_floating_point()]
        places = floating if case.open_inputs is None else [i for i in case.open_inputs if i in tensors]
        if not places:
            return
        place = self.choice(places)
        x = case.inputs[place].clone(memory_format=torch.contiguous_format)
        case.extreme, values = self.choice(list(extremes_of(x.dtype).items()))
        for _ in range(self.randint(1, 3)):
            x.view(-1)[self.randrange(x.numel())] = self.choice(values)
        case.inputs = [x if i == place else other for i, other in enumerate(case.inputs)]

    def layout(self, x, may_repeat=False):
        """How run_ops is to lay `x` out in memory. For a broadcast, it also makes `x` constant along the axis."""
        kind = self.choice(["plain", "plain", "permuted", "strided", "channels last", "broadcast"])
        if x.dim() == 0 or x.numel() == 0 or kind == "plain":
            return x, {}
        if kind == "broadcast" and may_repeat:
            axis = self.randrange(x.dim())
            return x.narrow(axis, 0, 1).expand(x.shape).clone(), {"broadcast": axis}
        if kind == "channels last" and x.dim() > 2:
            return x, {"order": [0, *range(2, x.dim()), 1], "step": 1}
        return x, {"order": self.sample(range(x.dim()), x.dim()), "step": 1 if kind == "permuted" else 2}


def extremes_of(dtype):
    if not dtype.is_floating_point:
        limits = torch.iinfo(dtype)
        return {"huge": [limits.max, limits.min, limits.max // 127 + 1]}
    limits = torch.finfo(dtype)
    return {
        "nan": [math.nan],
        "inf": [math.inf],
        "-inf": [-math.inf],
        "large": [20.5, -20.5, 100, -100, 1000, -1000],
        "huge": [limits.max * 0.75, limits.max * -0.625, limits.max**0.75, -(limits.max**0.4)],
        "tiny": [0.0, -0.0, limits.tiny, -limits.tiny / 4, limits.eps**2, -limits.eps],
    }


def wide(x):
    """In float32, or float64 if it is that."""
    return x if x.dtype == torch.float64 else x.float()
