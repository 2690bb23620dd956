"""Cases for the ops on elements, axes and indices."""

import math
import operator
from functools import partial

import torch
from op_cases import FLOATS, INTEGERS, Case, family
from torch.nn import functional as F

ALL = FLOATS + INTEGERS
OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
COMPARISONS = {
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "equal": operator.eq,
    "not_equal": operator.ne,
}
ACTIVATIONS = {
    "relu": F.relu,
    "sigmoid": torch.sigmoid,
    "tanh": torch.tanh,
    # By default, PyTorch returns x itself above 20, which is wrong in float64's ninth digit.
    "softplus": lambda x: F.softplus(x, threshold=40),
    "silu": F.silu,
    "gelu": F.gelu,
    "gelu_tanh": lambda x: F.gelu(x, approximate="tanh"),
}


def beside_number(x):
    """migrating.md: uint8 with an integer gives int64."""
    return x.long() if isinstance(x, torch.Tensor) and x.dtype == torch.uint8 else x


def as_real(x):
    """For functions that PyTorch refuses integers."""
    return x if x.is_floating_point() else x.float()


def of_integers_too(function):
    """For a mean or a variance, which PyTorch refuses integers. float32 would round the terms."""
    return lambda x, *a, **k: function(x, *a, **k) if x.is_floating_point() else function(x.double(), *a, **k).float()


def log_sum_exp(x, axis, keep):
    """ops.md: the large term is subtracted first. PyTorch's own gradient loses the small one."""
    if x.numel() == 0 or not x.is_floating_point():
        return x.logsumexp(axis, keep)
    shift = x.detach().amax(axis, True).nan_to_num(0, 0, 0)
    return (x - shift).logsumexp(axis, keep) + (shift if keep else shift.squeeze(axis))


def promoting(function):
    """migrating.md: a tensor without axes promotes as any tensor does. So each gets an axis, for the call."""

    def call(*inputs):
        return function(*(x[None] if isinstance(x, torch.Tensor) else x for x in aligned(inputs)))[0]

    def aligned(inputs):
        rank = max(x.dim() for x in inputs if isinstance(x, torch.Tensor))
        return [x[(None,) * (rank - x.dim())] if isinstance(x, torch.Tensor) else x for x in inputs]

    return call


def tensor_like(number, x):
    return torch.tensor(number, dtype=torch.result_type(x, number))


@family(*ALL)
def arithmetic(d):
    whole, other = d.shape(), d.choice([d.dtype, d.choice(ALL)])
    a, b = d.values(*d.part_of(whole)), d.values(*d.part_of(whole), dtype=other)
    number = d.choice([0, 2, -3, 300, 0.1, -2.5, 1e-3, math.inf])
    for sign, function in OPERATORS.items():

        def with_number(a, b, function=function):
            return function(beside_number(a), beside_number(b))

        yield Case(f"operator{sign}", promoting(function), [a, b], kind="pointwise", open_inputs=(0, 1))
        yield Case(f"operator{sign}=", promoting(function), [a, b], kind="pointwise")
        yield Case(f"operator{sign}", with_number, d.sample([a, number], 2), kind="pointwise", open_inputs=(0, 1))
        if d.dtype.is_floating_point or sign != "/":
            yield Case(
                f"operator{sign}=",
                lambda x, y, function=function: function(x, y).to(x.dtype),
                [d.values(*whole), d.choice([3, d.values(*d.part_of(whole))])],
                {"in_place": True},
                "pointwise",
                differentiable=False,
            )
    yield Case("operator-", lambda x: -beside_number(x), [a], kind="copied", open_inputs=(0,))


@family(*ALL)
def choices(d):
    whole, other = d.shape(), d.choice([d.dtype, d.choice(ALL)])
    a, b = d.tied(*d.part_of(whole)), d.tied(*d.part_of(whole), dtype=other)
    number, exact = d.choice([0, 1, 0.5]), {"kind": "copied", "open_inputs": (0, 1)}
    for op, function in COMPARISONS.items():
        yield Case(op, promoting(function), [a, b], **exact)
        yield Case(op, function, d.sample([a, number], 2), **exact)
    for op in ("maximum", "minimum"):
        function = getattr(torch, op)
        yield Case(op, promoting(function), [a, b], **exact)
        yield Case(op, promoting(lambda x, n, f=function: f(x, tensor_like(n, x))), [a, number], **exact)
    for pair in ([a, b], d.sample([a, number], 2)):
        choose = promoting(lambda c, a, b: torch.where(c != 0, a, b))
        yield Case("where", choose, [d.mask(*whole), *pair], kind="copied", open_inputs=(1, 2))
    yield Case("clamp", torch.clamp, [a, *d.choice([(0, 1), (-0.5, 1.5), (1, 1)])], **exact)
    if d.dtype.is_floating_point:
        yield Case("clamp", torch.clamp, [a, *d.choice([(-math.inf, 0.5), (0.0, math.inf)])], **exact)
    bounds = [d.values(*d.part_of(whole)) for _ in range(2)]
    yield Case("clamp", torch.clamp, [d.values(*whole), *bounds], kind="copied", open_inputs=(0, 1, 2))


@family(*ALL)
def functions(d):
    x, rounded = d.values(*d.shape(), scale=3), {"kind": "pointwise", "open_inputs": (0,)}
    for op in ("abs", "sign", "floor", "round"):
        yield Case(op, getattr(torch, op), [d.choice([x, d.tied(*x.shape)])], kind="copied", open_inputs=(0,))
    for op in ("exp", "expm1", "sin", "cos", "erf"):
        yield Case(op, getattr(torch, op), [x], **rounded)
    for op in ("log", "log1p", "sqrt", "rsqrt"):
        yield Case(op, getattr(torch, op), [d.choice([x, x.abs(), x.abs()])], **rounded)
    for op, function in ACTIVATIONS.items():
        yield Case(op, function if op == "relu" else lambda x, f=function: f(as_real(x)), [x], **rounded)
    slope = d.choice([0.01, 0.2, 2.0, -1.0])
    yield Case("leaky_relu", lambda x: F.leaky_relu(as_real(x), slope), [x], {"slope": slope}, **rounded)
    for power in (d.choice([0, 1, 2, 3]), d.choice([0.5, -0.5, 1.5, 2.0, -1.0, -2.0, 0.0])):
        yield Case("pow", lambda x, p=power: beside_number(x) ** p, [x], {"exponent": power}, **rounded)
    like = d.values(dtype=d.choice(ALL))
    # C++ leaves open what an integer type makes of a real number that it cannot hold.
    is_defined = like.is_floating_point() or not x.is_floating_point()
    source, places = (x, (0,)) if is_defined else (x.abs(), ())
    yield Case("cast", lambda x: x.to(like.dtype), [source], {"like": like}, "copied", open_inputs=places)
    yield Case("scalar_like", lambda x: x.new_full((), 7), [x], {"value": 7}, "copied")


@family(*ALL)
def reductions(d):
    x, filled, keep = d.values(*d.shape(0, 6)), d.tied(*d.shape(1, 6, 1)), d.flag()

    def along(op, function, value, kind="summed", **options):
        axes = [axis - d.choice([0, value.dim()]) for axis in d.sample(range(value.dim()), d.randint(0, value.dim()))]
        options |= {"axes": axes, "keep_axes": keep}
        every = axes or list(range(value.dim()))
        return Case(op, lambda x: function(x, every, keepdim=keep), [value], options, kind, open_inputs=(0,))

    def product(x, axes, keepdim):
        for axis in sorted((axis % x.dim() for axis in axes), reverse=True):
            x = x.prod(axis, keepdim)
        return x if x.is_floating_point() else x.long()

    correction = d.randint(0, 2)
    yield along("sum", torch.sum, x)
    yield along("mean", of_integers_too(torch.mean), x)
    yield along("max", torch.amax, filled, "copied")
    yield along("min", torch.amin, filled, "copied")
    yield along("product", product, d.choice([d.tied, d.values])(*[min(n, 3) for n in d.shape(0, 3)]))
    yield along("variance", of_integers_too(partial(torch.var, correction=correction)), x, correction=correction)
    target = d.part_of(x.shape)
    if target != list(x.shape):
        yield Case("sum_to", lambda x: x.sum_to_size(target), [x], {"shape": target})


@family(*ALL)
def orders(d):
    x, filled = d.values(*d.shape(1), scale=3), d.tied(*d.shape(1, 4, 1))
    axis, keep, descending = d.axis(x), d.flag(), d.flag()
    yield Case("cumsum", lambda x: x.cumsum(axis), [x], {"axis": axis}, open_inputs=(0,))
    yield Case("softmax", lambda x: as_real(x).softmax(axis), [x], {"axis": axis})
    yield Case("log_softmax", lambda x: as_real(x).log_softmax(axis), [x], {"axis": axis})
    yield Case("log_sum_exp", lambda x: log_sum_exp(x, axis, keep), [x], {"axis": axis, "keep_axis": keep})
    at, exact = d.axis(filled), {"kind": "copied", "open_inputs": (0,)}
    yield Case("argmax", lambda x: x.argmax(at), [filled], {"axis": at}, **exact)
    yield Case("argmin", lambda x: x.argmin(at), [filled], {"axis": at}, **exact)

    def sort(x):
        return tuple(x.sort(dim=axis, descending=descending, stable=True))

    def topk(x):  # PyTorch's own leaves the order of ties open.
        return tuple(part.narrow(axis, 0, count) for part in sort(x))

    count = d.randint(0, x.shape[axis])
    yield Case("sort", sort, [d.tied(*x.shape)], {"axis": axis, "descending": descending}, **exact)
    yield Case("topk", topk, [d.tied(*x.shape)], {"axis": axis, "count": count, "largest": descending}, **exact)


@family(*ALL)
def shapes(d):
    x = d.values(*d.shape(1))

    def view(op, function, *inputs, **options):
        return Case(op, function, list(inputs or [x]), options, "copied", open_inputs=(0,))

    axis, other, order = d.axis(x), d.axis(x), d.sample(range(x.dim()), x.dim())
    start, step, count = d.randint(0, x.shape[axis]), d.randint(1, 3), d.randint(0, 3)
    rest, sizes = x.shape[axis] - start, [x.shape[i] for i in order]
    picked = torch.arange(x.shape[axis])[start::step]
    counts, axes = [d.choice([0, 1, 1, 2, 3]) for _ in range(x.dim() + d.flag())], order[: count + 1]
    yield view("reshape", lambda x: x.reshape(sizes), shape=[-1, *sizes[1:]] if x.numel() else sizes)
    yield view("flatten", lambda x: x.flatten(axis), axis=axis)
    yield view("unsqueeze", lambda x: x.unsqueeze(axis), axis=axis)
    yield view("squeeze", lambda x: x.squeeze(axis), x.unsqueeze(axis), axis=axis)
    yield view("permute", lambda x: x.permute(order), order=order)
    yield view("transpose", lambda x: x.transpose(axis, other), axis=axis, other=other)
    yield view("broadcast_to", lambda y: y.expand(x.shape), d.values(*d.part_of(x.shape)), shape=list(x.shape))
    first = -rest if rest and d.flag() else start
    yield view("slice", lambda x: x.index_select(axis, picked), axis=axis, start=first, length=len(picked), step=step)
    yield view("split", lambda x: x.split([start, rest], axis), axis=axis, lengths=[start, rest])
    second = d.values(*x.shape, dtype=d.choice([d.dtype, d.choice(ALL)]))
    yield view("concat", lambda *parts: torch.cat(parts, axis), x, second.narrow(axis, 0, start), axis=axis)
    yield view("stack", lambda *parts: torch.stack(parts, axis), x, second, axis=axis)
    yield view("flip", lambda x: x.flip(axes), axes=axes)
    yield view("repeat", lambda x: x.repeat(counts), counts=counts)
    yield view("repeat_interleave", lambda x: x.repeat_interleave(count, axis), count=count, axis=axis)
    if len(x):
        index = d.randrange(-len(x), len(x))
        yield view("operator[]", lambda x: x[index], index=index)
    matrices, diagonal = d.values(*d.shape(2)), d.randint(-4, 4)
    yield view("tril", lambda x: x.tril(diagonal), matrices, diagonal=diagonal)
    yield view("triu", lambda x: x.triu(diagonal), matrices, diagonal=diagonal)


@family(*ALL)
def padding(d):
    sizes = [d.randint(3, 6) for _ in range(d.randint(1, 3))]
    x = d.values(d.randint(0, 2), d.randint(1, 3), *sizes)
    for mode in ("constant", "reflect", "replicate", "circular"):
        widths = [d.randint(-1, n - 1 - (mode == "circular")) for n in reversed(sizes) for _ in range(2)]
        value = d.choice([0, 3, -math.inf if x.is_floating_point() else 255]) if mode == "constant" else 0
        options = {"widths": widths, "mode": mode, "value": value}
        yield Case("pad", lambda x, o=options: F.pad(x, *o.values()), [x], options, "copied", open_inputs=(0,))


@family(*ALL)
def indexing(d):
    x, count = d.values(*d.shape(1, 4, 1)), d.size(1)
    axis, exact = d.axis(x), {"kind": "copied", "open_inputs": (0,)}
    length, along = x.shape[axis], {"axis": axis}
    yield Case("arange", lambda: torch.arange(count - 1), [], {"count": count - 1}, "copied")
    labels = d.indices(count, *d.shape())
    yield Case("one_hot", lambda y: F.one_hot(y.long(), count), [labels], {"classes": count}, "copied")
    yield Case(
        "index_select", lambda x, i: x.index_select(axis, i.long()), [x, d.indices(length, d.size())], along, **exact
    )
    yield Case("masked_select", lambda x, m: x.masked_select(m != 0), [x, d.mask(*d.part_of(x.shape))], **exact)
    sizes = [d.size() if i == axis % x.dim() else d.randint(1, n) for i, n in enumerate(x.shape)]
    index = d.indices(length, *sizes)
    yield Case("gather", lambda x, i: x.gather(axis, i.long()), [x, index], along, **exact)

    def spread(x, values):
        return values if isinstance(values, torch.Tensor) else x.new_full(sizes, values)

    def add(x, i, values):
        return x.scatter_add(axis, i.long(), spread(x, values))

    def replace_by_sum(x, i, values):  # migrating.md: by default, the values for one place are summed.
        return add(x.scatter(axis, i.long(), 0), i, values)

    def replace_by_last(x, i, values):  # One at a time: PyTorch gives a gradient even to a value that is overwritten.
        for at in range(sizes[axis]):
            x = x.scatter(axis, i.long().narrow(axis, at, 1), spread(x, values).narrow(axis, at, 1))
        return x

    inputs = [x, index, d.choice([2, d.values(*sizes), d.values(*sizes)])]
    yield Case("scatter_add", add, inputs, along, open_inputs=(0, 2))
    yield Case("scatter", replace_by_sum, inputs, along | {"repeats": "sum"}, open_inputs=(0, 2))
    yield Case("scatter", replace_by_last, inputs, along | {"repeats": "last"}, "copied", open_inputs=(0, 2))
