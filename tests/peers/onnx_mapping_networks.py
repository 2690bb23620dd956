"""The same as onnx_mapping.py, for the operators that networks are built from."""

import torch
from onnx_mapping import OPERATORS, need, operator, reshape
from op_runner import ours


def padding_of(x, window, strides, dilations, pads, auto_pad):
    """The widths before and after, for each axis after the channels."""
    if not auto_pad.startswith("SAME"):
        pads = pads or [0] * 2 * len(window)
        return pads[: len(window)], pads[len(window) :]
    sizes = zip(x.shape[2:], window, strides, dilations, strict=True)
    totals = [max((-(-n // s) - 1) * s + (w - 1) * d + 1 - n, 0) for n, w, s, d in sizes]
    less, more = [total // 2 for total in totals], [total - total // 2 for total in totals]
    return (less, more) if auto_pad == "SAME_UPPER" else (more, less)


@operator
def Conv(x, w, b=None, auto_pad="", dilations=None, group=1, kernel_shape=None, pads=None, strides=None):
    ones = [1] * (x.dim() - 2)
    before, after = padding_of(x, w.shape[2:], strides or ones, dilations or ones, pads, auto_pad)
    need(before == after, "uneven padding")
    options = {"stride": strides or ones, "padding": before, "dilation": dilations or ones, "groups": group}
    return ours(f"conv{len(ones)}d", x, w, b, **options)


@operator
def ConvTranspose(
    x, w, b=None, dilations=None, group=1, kernel_shape=None, output_padding=None, pads=None, strides=None
):
    ones = [1] * (x.dim() - 2)
    before, after = padding_of(x, w.shape[2:], None, None, pads, "")
    need(before == after, "uneven padding")
    options = {"stride": strides or ones, "padding": before, "dilation": dilations or ones, "groups": group}
    return ours(f"conv_transpose{len(ones)}d", x, w, b, output_padding=output_padding or [0] * len(ones), **options)


def pooling(op):
    def pool(x, kernel_shape, auto_pad="", ceil_mode=0, count_include_pad=0, dilations=(), pads=None, strides=None):
        need(x.dim() == 4, "pooling over one or three axes")
        need(not ceil_mode and set(dilations) <= {1}, "ceil_mode or dilations")
        before, after = padding_of(x, kernel_shape, strides or [1, 1], [1, 1], pads, auto_pad)
        need(before == after, "uneven padding")
        need(op == "max_pool2d" or count_include_pad or not any(before), "leaving the padding out of an average")
        return ours(op, x, window=kernel_shape, stride=strides or [1, 1], padding=before)

    return pool


OPERATORS |= {
    "MaxPool": pooling("max_pool2d"),
    "AveragePool": pooling("avg_pool2d"),
    "GlobalMaxPool": lambda x: ours("adaptive_max_pool2d", x, output=[1, 1]),
    "GlobalAveragePool": lambda x: ours("adaptive_avg_pool2d", x, output=[1, 1]),
    "InstanceNormalization": lambda x, w, b, epsilon=1e-5: ours("instance_norm", x, w, b, epsilon=epsilon),
    "GroupNormalization": lambda *x, num_groups, epsilon=1e-5: ours(
        "group_norm", *x, groups=num_groups, epsilon=epsilon
    ),
    "Upsample": lambda x, scales, mode="nearest": Resize(x, None, scales, None, "asymmetric", mode, "floor"),
}


@operator
def Resize(
    x,
    roi=None,
    scales=None,
    sizes=None,
    coordinate_transformation_mode="half_pixel",
    mode="nearest",
    nearest_mode="round_prefer_floor",
    axes=None,
):
    coordinates, wanted = coordinate_transformation_mode, list(x.shape)
    for i, axis in enumerate(axes or range(x.dim())):
        wanted[axis] = x.shape[axis] * scales[i].item() if sizes is None else sizes[i].item()
    need(all(size == int(size) for size in wanted), "a scale that gives no whole size")
    if mode == "nearest":
        # Enlarging by a whole factor, the usual ways to choose a pixel agree.
        is_whole = all(new % old == 0 for new, old in zip(wanted, x.shape, strict=True))
        way = (coordinates, nearest_mode)
        need(
            way == ("asymmetric", "floor") or (is_whole and way == ("half_pixel", "round_prefer_floor")), "the rounding"
        )
    else:
        need(mode == "linear" and coordinates in ("half_pixel", "pytorch_half_pixel", "align_corners"), "the mode")
    options = {"mode": "nearest" if mode == "nearest" else "bilinear", "align_corners": coordinates == "align_corners"}
    return ours("interpolate", x, sizes=[int(size) for size in wanted[2:]], **options)


def row_norm(op):
    def normalise(x, *parameters, axis=-1, epsilon=1e-5):
        rows = ours("flatten", x, axis=axis)
        return reshape(ours(op, rows, *(reshape(p, -1) for p in parameters), epsilon=epsilon), *x.shape)

    return normalise


OPERATORS |= {"LayerNormalization": row_norm("layer_norm"), "RMSNormalization": row_norm("rms_norm")}


@operator
def BatchNormalization(x, w, b, mean, variance, epsilon=1e-5, momentum=0.9, training_mode=0):
    state = {"state.weight": w, "state.bias": b, "state.running_mean": mean, "state.running_var": variance}
    options = {"epsilon": epsilon, "momentum": 1 - momentum, "training": training_mode}
    reply = ours.run("BatchNorm", {"0": x} | state | options)
    return [reply[name] for name in ("out.0", "state.running_mean", "state.running_var")]


@operator
def Dropout(x, rate=None, training=False, ratio=0.5, seed=0):
    rate = ratio if rate is None else rate.item()
    need(not training or rate == 0, "NumPy's random numbers")
    return ours("Dropout", x, rate=rate, training=bool(training))


def label_loss(op):
    def loss(x, labels, weights=None, ignore_index=None, reduction="mean"):
        need(reduction != "none", "the loss of each sample")
        scores = ours("permute", x, order=[0, *range(2, x.dim()), 1])
        options = {"ignored_label": ignore_index, "class_weights": weights, "reduction": reduction}
        return ours(op, scores, labels, label_smoothing=0.0, **options)

    return loss


@operator
def SoftmaxCrossEntropyLoss(x, labels, weights=None, ignore_index=None, reduction="mean"):
    return [label_loss("cross_entropy")(x, labels, weights, ignore_index, reduction), ours("log_softmax", x, axis=1)]


OPERATORS["NegativeLogLikelihoodLoss"] = label_loss("nll_loss")


@operator
def Attention(q, k, v, mask=None, past_k=None, past_v=None, *, is_causal=0, kv_num_heads=0, q_num_heads=0, scale=None):
    def swapped(x):
        return ours("transpose", x, axis=1, other=2)

    is_joined, has_past = q.dim() == 3, past_k is not None
    if is_joined:
        counts = (q_num_heads, kv_num_heads, kv_num_heads)
        q, k, v = (swapped(reshape(x, *x.shape[:2], n, -1)) for x, n in zip((q, k, v), counts, strict=True))
    need(not (is_causal and has_past) or q.shape[2] == k.shape[2], "a cache with more new keys than queries")
    if has_past:
        k, v = ours("concat", past_k, k, axis=2), ours("concat", past_v, v, axis=2)
    y = ours("attention", q, k, v, mask=mask, causal=is_causal, cached=is_causal and has_past, scale=scale)
    return [ours("flatten", swapped(y), axis=2) if is_joined else y, k, v]


@operator
def RotaryEmbedding(x, cosines, sines, positions=None, **attributes):
    need(False, "tables of cosines and sines")


def recurrent(op, gate_order):
    """`gate_order` lists ONNX's gates in PyTorch's order."""

    def run(x, w, r, b=None, lengths=None, h=None, c=None, *, hidden_size, direction="forward", layout=0):
        need(direction != "reverse", "running backwards only")
        b = torch.zeros(len(w), 2 * w.shape[1], dtype=x.dtype) if b is None else b
        state, rows = {}, torch.arange(w.shape[1]).view(-1, hidden_size)[gate_order].flatten()
        for i, suffix in enumerate(["", "_reverse"][: len(w)]):
            parts = zip(("weight_ih", "weight_hh", "bias_ih", "bias_hh"), (w[i], r[i], *b[i].chunk(2)), strict=True)
            state |= {f"state.{name}_l0{suffix}": part[rows] for name, part in parts}

        def swapped(x, swap):
            return ours("transpose", x, axis=0, other=1) if swap and x is not None else x

        options = {"width": hidden_size, "layers": 1, "bidirectional": len(w) == 2, "dropout": 0.0, "lengths": lengths}
        y, *final = ours(op, swapped(x, not layout), swapped(h, layout), swapped(c, layout), **options, **state)
        y = reshape(y, *y.shape[:2], len(w), hidden_size)
        return [y if layout else ours("permute", y, order=[1, 2, 0, 3]), *(swapped(part, layout) for part in final)]

    return run


@operator
def GRU(*inputs, hidden_size, linear_before_reset=0, direction="forward", layout=0):
    need(linear_before_reset, "the reset gate before the product")
    return recurrent("Gru", [1, 0, 2])(*inputs, hidden_size=hidden_size, direction=direction, layout=layout)


OPERATORS |= {"RNN": recurrent("SimpleRnn", [0]), "LSTM": recurrent("Lstm", [0, 2, 3, 1])}
