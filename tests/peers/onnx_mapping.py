"""ONNX's operators on tensors, written with our ops. Each takes the node's inputs, and its attributes by name.

Python only works out shapes and options, and lays out the inputs: the library computes every number of a result. An
attribute that a function does not name, or a value of it that our op has no option for, makes the case refused."""

import functools
import math

import torch
from op_runner import Refused, ours

OPERATORS = {}
ONNX_TYPES = {1: torch.float32, 2: torch.uint8, 6: torch.int32, 7: torch.int64, 10: torch.float16, 11: torch.float64}
ONNX_TYPES[16] = torch.bfloat16


def operator(function):
    OPERATORS[function.__name__] = function
    return function


def need(condition, what):
    if not condition:
        raise Refused(f"no option for {what}")


def reshape(x, *shape):
    return ours("reshape", x, shape=shape)


def add(a, b):
    return a if b is None else ours("operator+", a, b)


def times(a, b):
    return ours("operator*", a, b)


def folded(op):
    return lambda *inputs: functools.reduce(functools.partial(ours, op), inputs)


SAME_NAMES = """Abs Cos Equal Erf Exp Expm1 Floor Greater Less Log Log1p MatMul Relu Round Sigmoid Sign Sin Softplus
    Sqrt Tanh Where"""
SAME = {name: name.lower() for name in SAME_NAMES.split()}
SAME |= {"Add": "operator+", "Sub": "operator-", "Neg": "operator-", "Mul": "operator*", "Div": "operator/"}
SAME |= {"GreaterOrEqual": "greater_equal", "LessOrEqual": "less_equal"}
OPERATORS |= {name: lambda *inputs, op=op: ours(op, *inputs) for name, op in SAME.items()}
OPERATORS |= {
    "Max": folded("maximum"),
    "Min": folded("minimum"),
    "Sum": folded("operator+"),
    "Mean": lambda *inputs: ours("operator/", folded("operator+")(*inputs), len(inputs)),
    "Reciprocal": lambda x: ours("operator/", 1, x),
    "LeakyRelu": lambda x, alpha=0.01: ours("leaky_relu", x, slope=alpha),
    "Gelu": lambda x, approximate="none": ours({"none": "gelu", "tanh": "gelu_tanh"}[approximate], x),
    "Softmax": lambda x, axis=-1: ours("softmax", x, axis=axis),
    "LogSoftmax": lambda x, axis=-1: ours("log_softmax", x, axis=axis),
    "Concat": lambda *parts, axis: ours("concat", *parts, axis=axis),
    "Einsum": lambda *operands, equation: ours("einsum", *operands, equation=equation),
    "Expand": lambda x, shape: ours("broadcast_to", x, shape=torch.broadcast_shapes(x.shape, shape.tolist())),
    "Flatten": lambda x, axis=1: ours("flatten", reshape(x, math.prod(x.shape[:axis]), *x.shape[axis:], 1), axis=1),
    "GatherElements": lambda x, index, axis=0: ours("gather", x, index, axis=axis),
    "Tile": lambda x, counts: ours("repeat", x, counts=counts.tolist()),
    "Transpose": lambda x, perm=None: ours("permute", x, order=perm or list(reversed(range(x.dim())))),
    "Trilu": lambda x, k=0, upper=1: ours("triu" if upper else "tril", x, diagonal=int(k)),
}


@operator
def Swish(x, alpha=1.0):
    need(alpha == 1, "alpha")
    return ours("silu", x)


@operator
def Pow(x, exponent):
    """Ours takes a number, so it is called for each element."""
    shape = torch.broadcast_shapes(x.shape, exponent.shape)
    bases, powers = x.expand(shape).flatten(), exponent.expand(shape).flatten().tolist()
    parts = [ours("pow", base, exponent=power) for base, power in zip(bases, powers, strict=True)]
    return reshape(ours("stack", *parts, axis=0), *shape)


@operator
def Cast(x, like=None, to=None, saturate=1):  # `saturate` concerns only the 8-bit floating types.
    need(like is not None or to in ONNX_TYPES, "the type")
    return ours("cast", x, like=torch.zeros((), dtype=ONNX_TYPES[to]) if like is None else like)


@operator
def Clip(x, low=None, high=None):
    return ours("clamp", x, -math.inf if low is None else low, math.inf if high is None else high)


@operator
def Gemm(a, b, c=None, alpha=1.0, beta=1.0, transA=0, transB=0):
    a, b = (ours("transpose", x, axis=-2, other=-1) if swap else x for x, swap in ((a, transA), (b, transB)))
    return add(times(ours("matmul", a, b), alpha), None if c is None else times(c, beta))


def reduction(op, before=None, after=None):
    def reduce(x, axes=None, keepdims=1, noop_with_empty_axes=0):
        axes = axes.tolist() if isinstance(axes, torch.Tensor) else axes or []
        need(axes or not noop_with_empty_axes, "reducing no axis")
        x = ours(before, x, exponent=2) if before else x
        if op == "log_sum_exp":
            for axis in sorted((axis % x.dim() for axis in axes or range(x.dim())), reverse=True):
                x = ours(op, x, axis=axis, keep_axis=keepdims)
            return x
        x = ours(op, x, axes=axes, keep_axes=keepdims)
        return ours(after, x) if after else x

    return reduce


def position(op):
    def find(x, axis=0, keepdims=1, select_last_index=0):
        need(not select_last_index, "select_last_index")
        found = ours(op, x, axis=axis)
        return ours("unsqueeze", found, axis=axis) if keepdims else found

    return find


OPERATORS |= {f"Reduce{name}": reduction(name.lower()) for name in ("Sum", "Mean", "Max", "Min")}
OPERATORS |= {
    "ReduceProd": reduction("product"),
    "ReduceLogSumExp": reduction("log_sum_exp"),
    "ReduceL1": reduction("sum", "abs"),
    "ReduceL2": reduction("sum", "pow", "sqrt"),
    "ReduceSumSquare": reduction("sum", "pow"),
    "ReduceLogSum": reduction("sum", after="log"),
    "ArgMax": position("argmax"),
    "ArgMin": position("argmin"),
    "CastLike": Cast,
}


@operator
def CumSum(x, axis, exclusive=0, reverse=0):
    need(not exclusive and not reverse, "exclusive or reverse")
    return ours("cumsum", x, axis=int(axis))


@operator
def TopK(x, k, axis=-1, largest=1, sorted=1):
    return ours("topk", x, count=int(k), axis=axis, largest=largest)


@operator
def Reshape(x, shape, allowzero=0):
    return reshape(x, *(n if n or allowzero else x.shape[i] for i, n in enumerate(shape.tolist())))


@operator
def Squeeze(x, axes):
    for axis in sorted((axis % x.dim() for axis in axes.tolist()), reverse=True):
        x = ours("squeeze", x, axis=axis)
    return x


@operator
def Unsqueeze(x, axes):
    for axis in sorted(axis % (x.dim() + len(axes)) for axis in axes.tolist()):
        x = ours("unsqueeze", x, axis=axis)
    return x


@operator
def Slice(x, starts, ends, axes=None, steps=None):
    for i, (start, end) in enumerate(zip(starts.tolist(), ends.tolist(), strict=True)):
        axis, step = i if axes is None else int(axes[i]), 1 if steps is None else int(steps[i])
        taken = range(x.shape[axis])[start:end:step]
        x = ours("slice", x, axis=axis, start=min(taken, default=0), length=len(taken), step=abs(step))
        x = ours("flip", x, axes=[axis]) if step < 0 else x
    return x


@operator
def Split(x, lengths=None, axis=0, num_outputs=None, *, outputs):
    size = x.shape[axis]
    each = -(-size // outputs)
    even = [min(each, size - i * each) for i in range(outputs)]
    return ours("split", x, axis=axis, lengths=even if lengths is None else lengths.tolist())


@operator
def Pad(x, pads, value=None, axes=None, mode="constant"):
    pairs = dict(
        zip(range(x.dim()) if axes is None else (axes % x.dim()).tolist(), pads.view(2, -1).T.tolist(), strict=True)
    )
    widths = [width for axis in reversed(range(x.dim())) for width in pairs.get(axis, (0, 0))]
    mode = {"edge": "replicate", "wrap": "circular"}.get(mode, mode)
    return ours("pad", x, widths=widths, mode=mode, value=0 if value is None else value.item())


@operator
def Gather(x, index, axis=0):
    rows, axis = ours("index_select", x, reshape(index, -1), axis=axis), axis % x.dim()
    return reshape(rows, *x.shape[:axis], *index.shape, *x.shape[axis + 1 :])


@operator
def ScatterElements(x, index, values, axis=0, reduction="none"):
    need(reduction in ("none", "add"), "the reduction")
    return ours("scatter_add" if reduction == "add" else "scatter", x, index, values, axis=axis, repeats="last")


OPERATORS["Scatter"] = ScatterElements


@operator
def Compress(x, condition, axis=None):
    x, axis = (reshape(x, -1), 0) if axis is None else (x, axis)
    chosen = ours("masked_select", ours("arange", count=len(condition)), condition)
    return ours("index_select", x, chosen, axis=axis)


@operator
def OneHot(labels, depth, values, axis=-1):
    hot = ours("one_hot", Cast(labels, to=7), classes=int(depth))
    order = list(range(labels.dim()))
    order.insert(axis % hot.dim(), labels.dim())
    return ours("where", ours("permute", hot, order=order), values[1], values[0])


@operator
def Range(start, limit, delta):
    steps = ours("arange", count=math.ceil((limit.item() - start.item()) / delta.item()))
    return add(times(Cast(steps, start), delta), start)
