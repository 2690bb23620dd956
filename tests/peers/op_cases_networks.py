"""Cases for the ops that networks are built from, and for the losses."""

import math
from functools import partial

import torch
from op_cases import FLOATS, Case, family, wide
from op_runner import ours
from torch.nn import functional as F

EQUATIONS = [
    "ij,jk->ik",
    "bij,bjk",
    "ii",
    "ii->i",
    "...ij,...jk->...ik",
    "i,j",
    "ij->ji",
    "ijk->",
    "ij,ij,j->i",
    "iij,kj->ki",
    "i...,i",
]


def activated(x, activation):
    return x.relu() if activation == "relu" else x


def offsets_of(lengths):
    return torch.tensor([0, *lengths]).cumsum(0)


@family(*FLOATS)
def products(d):
    batch, m, k, n = [min(size, 3) for size in d.shape(0, 2)], d.size(), d.choice([d.size(), 300]), d.size()
    left, right = d.choice([[k], [*d.part_of(batch), m, k]]), d.choice([[k], [*d.part_of(batch), k, n]])
    yield Case("matmul", torch.matmul, [d.values(*left), d.values(*right)])
    activation = d.maybe("relu")
    inputs = [d.values(*batch, k), d.values(n, k), d.maybe(d.values(n))]
    yield Case("linear", lambda *x: activated(F.linear(*x), activation), inputs, {"activation": activation})
    for equation in d.sample(EQUATIONS, 3):
        sizes = {letter: [d.size()] for letter in "bijk"} | {".": batch}
        terms = equation.split("->")[0].replace("...", ".").split(",")
        operands = [d.values(*(size for letter in term for size in sizes[letter])) for term in terms]
        yield Case("einsum", lambda *x, e=equation: torch.einsum(e, *x), operands, {"equation": equation})


@family(*FLOATS)
def embeddings(d):
    table, count = d.values(d.size(1), d.size(1)), d.size()
    ids = d.indices(len(table), *d.shape(0, 2))
    yield Case("embedding", lambda t, i: F.embedding(i.long(), t), [table, ids], kind="copied")
    inputs = [table, d.indices(len(table), count, d.size()), d.values(count, table.shape[1])]
    yield Case("embedding_dot", lambda t, i, v: (t[i.long()] @ v[..., None])[..., 0], inputs)
    offsets, pooling, padding = offsets_of(d.size() for _ in range(d.size(1))), d.choice(["sum", "mean"]), d.maybe(0)
    yield Case(
        "embedding_bag",
        lambda t, i, o: F.embedding_bag(i.long(), t, o[:-1], mode=pooling, padding_idx=padding),
        [table, d.indices(len(table), int(offsets[-1])), offsets],
        {"pooling": pooling, "padding_id": padding},
    )


def convolution_options(d, rank):
    plain = d.random() < 0.3  # Windows of 3 with steps of 1 have kernels of their own.
    window = [3 if plain else d.randint(1, 3) for _ in range(rank)]
    stride, dilation = ([1 if plain else d.randint(1, 2) for _ in range(rank)] for _ in range(2))
    padding, groups = [d.randint(0, 2) for _ in range(rank)], 1 if plain else d.randint(1, 3)
    inputs, outputs = (groups * d.choice([1, 2, 3, 16 if rank < 3 else 4]) for _ in range(2))
    x = d.values(d.choice([0, 1, 1, 2, 2, 3]), inputs, *(d.randint(5, 9 if rank < 3 else 6) for _ in range(rank)))
    return x, outputs, window, {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}


@family(*FLOATS)
def convolutions(d):
    for rank in (1, 2, 3):
        x, outputs, window, options = convolution_options(d, rank)
        groups, bias, activation = options["groups"], d.maybe(d.values(outputs)), d.maybe("relu")
        op, back = f"conv{rank}d", f"conv_transpose{rank}d"
        yield Case(
            op,
            lambda *x, op=op, o=options, a=activation: activated(getattr(F, op)(*x, **o), a),
            [x, d.values(outputs, x.shape[1] // groups, *window), bias],
            options | {"activation": activation},
        )
        options = options | {"output_padding": [d.randrange(step) for step in options["stride"]]}
        inputs = [x, d.values(x.shape[1], outputs // groups, *window), bias]
        yield Case(back, lambda *x, op=back, o=options: getattr(F, op)(*x, **o), inputs, options)


@family(*FLOATS)
def images(d):
    x = d.tied(d.randint(0, 3), d.size(1), d.randint(4, 9), d.randint(4, 9))
    window, output = [d.randint(1, 4) for _ in range(2)], [d.randint(1, 10) for _ in range(2)]
    stride, padding = d.maybe([d.randint(1, 3) for _ in range(2)]), [d.randint(0, n // 2) for n in window]
    for name, kind in (("max", "copied"), ("avg", "summed")):
        fixed, adaptive = getattr(F, f"{name}_pool2d"), getattr(F, f"adaptive_{name}_pool2d")
        for op in (f"{name}_pool2d", f"{name.title()}Pool2d"):
            options = {"window": window, "stride": stride, "padding": padding}
            yield Case(op, lambda x, f=fixed: f(x, window, stride, padding), [x], options, kind)
        for op in (f"adaptive_{name}_pool2d", f"Adaptive{name.title()}Pool2d"):
            yield Case(op, lambda x, f=adaptive: f(x, output), [x], {"output": output}, kind)
    rank, corners = d.randint(1, 3), d.flag()
    x = d.values(d.randint(0, 2), d.randint(1, 3), *(d.randint(1, 7) for _ in range(rank)))
    sizes, mode = [d.randint(1, 11) for _ in range(rank)], ["linear", "bilinear", "trilinear"][rank - 1]
    yield Case("interpolate", lambda x: F.interpolate(x, sizes), [x], {"sizes": sizes, "mode": "nearest"}, "copied")
    options = {"sizes": sizes, "mode": "bilinear", "align_corners": corners}
    yield Case("interpolate", lambda x: F.interpolate(x, sizes, mode=mode, align_corners=corners), [x], options)


@family(*FLOATS)
def norms(d):
    width, epsilon, groups = d.choice([d.size(3), 130]), d.choice([1e-5, 1e-2]), d.randint(1, 3)
    x, options = d.values(*d.shape(0, 2), width), {"epsilon": epsilon}
    weight, bias = (d.maybe(d.values(width)) for _ in range(2))
    yield Case("layer_norm", lambda x, w, b: F.layer_norm(x, [width], w, b, epsilon), [x, weight, bias], options)
    yield Case("rms_norm", lambda x, w: F.rms_norm(x, [width], w, epsilon), [x, weight], options)
    x = d.values(d.randint(0, 3), groups * d.size(1), d.size(3), *[d.randint(1, 3) for _ in range(d.randint(0, 2))])
    inputs = [x, *(d.maybe(d.values(x.shape[1])) for _ in range(2))]

    def in_groups(count):  # PyTorch's backward needs a weight wherever there is a bias.
        return lambda x, w, b: F.group_norm(x, count, x.new_ones(x.shape[1]) if w is None else w, b, epsilon)

    yield Case("group_norm", in_groups(groups), inputs, options | {"groups": groups})
    yield Case("instance_norm", in_groups(x.shape[1]), inputs, options)


def attend(q, k, v, causal=False, cached=False, mask=None, scale=None, kept=None):
    """PyTorch's attention, with our options as one mask. `kept` multiplies the probabilities."""
    queries, keys = q.shape[-2], k.shape[-2]
    bias = torch.zeros(queries, keys, dtype=q.dtype)
    if causal:
        bias[torch.ones_like(bias).tril(keys - queries if cached else 0) == 0] = -math.inf
    if mask is not None:
        bias = bias + mask.to(q.dtype) if mask.is_floating_point() else torch.where(mask != 0, bias, -math.inf)
    if q.dim() > 2:
        k, v = (x.repeat_interleave(q.shape[-3] // x.shape[-3], -3) for x in (k, v))
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        if kept is None:
            return F.scaled_dot_product_attention(q, k, v, bias, scale=scale)
        identity = torch.eye(keys, dtype=q.dtype).expand(*k.shape[:-1], keys)
        return (F.scaled_dot_product_attention(q, k, identity, bias, scale=scale) * kept.to(q.dtype)) @ v


@family(*FLOATS)
def attention(d):
    batch, shared, depth, width = (
        [d.randint(1, 2) for _ in range(d.randint(0, 2))],
        d.randint(1, 2),
        d.size(1),
        d.size(1),
    )
    heads, queries, keys = shared * d.randint(1, 2), d.choice([0, 1, 2, 5, 5, 150]), d.choice([1, 2, 5, 5, 17, 300])

    def operands(batch, queries, keys):
        sizes = ((heads, queries, depth), (shared, keys, depth), (shared, keys, width))
        return [d.values(*batch, *each) for each in sizes]

    causal, mask_shape = d.flag(), d.part_of([*batch, heads, queries, keys])
    options = {"causal": causal, "cached": causal and keys >= queries and d.flag(), "scale": d.maybe(0.3)}
    added = d.values(*mask_shape).masked_fill(d.mask(*mask_shape) == 0, -math.inf)
    for masked in (options, options | {"mask": d.choice([added, d.mask(*mask_shape)])}):
        yield Case("attention", lambda *x, o=masked: attend(*x, **o), operands(batch, queries, keys), masked)

    # The same seed drops the same places, which equal scores and an identity for the values show.
    q, k, v = operands(batch, 5, 7)
    kept = ours("attention", q * 0, k, torch.eye(7, dtype=d.dtype).expand(*batch, shared, 7, 7), dropout=0.25) != 0
    dropping = options | {"dropout": 0.25}
    yield Case("attention", lambda *x: attend(*x, **options, kept=kept.double() / 0.75), [q, k, v], dropping)

    lengths = [d.size() for _ in range(3)]
    key_lengths = d.maybe([d.size(1) + n * options["cached"] for n in lengths])

    def packed(q, k, v):
        parts = zip(q.split(lengths, 1), *(x.split(key_lengths or lengths, 1) for x in (k, v)), strict=True)
        return torch.cat([attend(*part, **options) for part in parts], 1)

    starts = {"offsets": offsets_of(lengths), "key_offsets": key_lengths and offsets_of(key_lengths)}
    yield Case("attention", packed, operands([], sum(lengths), sum(key_lengths or lengths)), options | starts)


@family(*FLOATS)
def rotary(d):
    batch, length, pairs, base, interleaved = d.size(), d.size(), d.size(1), d.choice([1e4, 5e5]), d.flag()
    positions = d.maybe(torch.randint(1000, d.choice([[length], [batch, length]])))
    given = d.maybe(torch.rand(d.randint(1, pairs), dtype=torch.float64))

    def turn(x):  # As products of complex numbers, as in Llama's own code.
        rates = base ** -(torch.arange(pairs).double() / pairs) if given is None else given
        angles = (torch.arange(length) if positions is None else positions)[..., None, :, None] * rates
        n = len(rates)
        parts = (x[..., : 2 * n : 2], x[..., 1 : 2 * n : 2]) if interleaved else (x[..., :n], x[..., n : 2 * n])
        z = torch.complex(*(part.double() for part in parts)) * torch.polar(torch.ones_like(angles), angles)
        turned = torch.view_as_real(z).flatten(-2) if interleaved else torch.cat([z.real, z.imag], -1)
        return torch.cat([turned.to(x.dtype), x[..., 2 * n :]], -1)

    options = {"positions": positions, "base": base, "frequencies": given, "interleaved": interleaved}
    yield Case("rotary", turn, [d.values(batch, 2, length, 2 * pairs)], options, "angles")


def kl_divergence(reduction, in_logs, x, targets):
    """migrating.md: the mean is "batchmean", and a class without a share adds nothing and gets no gradient."""
    absent = (targets.exp() if in_logs else targets) == 0
    x, targets = x.masked_fill(absent, 0), targets.masked_fill(absent, 0 if in_logs else 1)
    return F.kl_div(x, targets, reduction="batchmean" if reduction == "mean" else "sum", log_target=in_logs)


@family(*FLOATS)
def losses(d):
    """loss.h: they are computed in float32 or float64, whatever their inputs."""
    batch, classes, reduction = d.shape(0, 2), d.size(1), d.choice(["sum", "mean"])
    x, weights = d.values(*batch, classes, scale=3), d.maybe((torch.rand(classes) + 0.5).to(d.dtype))
    shares = (torch.rand(x.shape) * d.mask(*x.shape)).to(d.dtype)

    def loss(op, function, inputs, **options):
        def reference(*inputs):
            return function(
                *(wide(x).reshape(-1, classes) if x.is_floating_point() else x.long().flatten() for x in inputs)
            )

        return Case(op, reference, inputs, options | {"reduction": reduction})

    def with_labels(op, scores, labels, ignored, smoothing):
        def function(x, y):
            common = {"weight": None if weights is None else weights.to(x.dtype), "reduction": reduction}
            common |= {"ignore_index": -100 if ignored is None else ignored}
            if op == "nll_loss":
                return F.nll_loss(x, y, **common)
            return F.cross_entropy(x, y, **common, label_smoothing=smoothing)

        return loss(
            op, function, [scores, labels], ignored_label=ignored, label_smoothing=smoothing, class_weights=weights
        )

    labels, logs = d.indices(classes, *batch), x.log_softmax(-1)
    yield with_labels("cross_entropy", x, labels, d.maybe(0), 0.0)
    yield with_labels("cross_entropy", x, labels, d.maybe(0), 0.1)
    yield with_labels("cross_entropy", x, shares, None, d.choice([0.0, 0.1]))
    yield with_labels("nll_loss", logs, labels, d.maybe(0), 0.0)
    for in_logs, targets in ((False, shares), (True, d.values(*x.shape).log_softmax(-1))):
        yield loss("kl_divergence", partial(kl_divergence, reduction, in_logs), [logs, targets], log_targets=in_logs)
    for op in ("binary_cross_entropy_with_logits", "mse_loss", "l1_loss"):
        yield loss(op, lambda *x, op=op: getattr(F, op)(*x, reduction=reduction), [x, shares])
    delta = d.choice([0.5, 1.0, 4.0])
    yield loss("huber_loss", lambda *x: F.huber_loss(*x, reduction=reduction, delta=delta), [x, shares], delta=delta)


@family(torch.float32, torch.float64)
def language_models(d):
    """The head's loss, with enough classes to go in blocks, and attention to earlier keys within a window."""
    rows, width, classes = d.size(1), d.size(1), d.choice([5, 1031])
    ignored, reduction = d.maybe(-100), d.choice(["sum", "mean"])
    labels = torch.randint(classes, (rows + 1,))
    labels[0] = 0 if ignored is None else ignored

    def head_loss(x, weight, bias, y):
        return F.cross_entropy(F.linear(x, weight, bias), y, reduction=reduction)

    inputs = [d.values(rows + 1, width), d.values(classes, width), d.maybe(d.values(classes)), labels]
    options = {"ignored_label": ignored, "reduction": reduction}
    yield Case("linear_cross_entropy", head_loss, inputs, options, "chained", open_inputs=())

    past, new, window = d.size(1), d.size(1), d.maybe(d.size(1))
    distances = torch.arange(past, past + new)[:, None] - torch.arange(past + new)
    is_visible = (distances >= 0) & (distances < (window or past + new))
    inputs = [d.values(2, 3, new, 4), d.values(2, 3, past + new, 4), d.values(2, 3, past + new, 4)]
    attend = partial(F.scaled_dot_product_attention, attn_mask=is_visible)
    yield Case("attention", attend, inputs, {"causal": True, "past": past, "window": window}, "chained", open_inputs=())
