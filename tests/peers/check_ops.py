#!/usr/bin/env python3
"""Every op and layer against PyTorch, forward and backward, on seeded random shapes: empty, single-element and
non-contiguous ones included. PyTorch computes in float64, and we in float32."""

import json
import random
import subprocess
import sys
import tempfile

import torch
from safetensors.torch import load_file, save_file
from torch import nn
from torch.nn import functional as F

rng = random.Random(1)
torch.manual_seed(1)
cases, given, expected = {}, {}, {}
OUR_NAMES = {"self_attn.": "attention.", "in_proj_": "qkv.", "out_proj": "out", "linear1": "up", "linear2": "down"}


def size(least=0):
    return rng.choice([n for n in (0, 1, 1, 2, 3, 3, 4, 5, 17) if n >= least])


def shape(least_rank=0, most_rank=4, least=0):
    return [size(least) if axis < 3 else rng.randint(1, 2) for axis in range(rng.randint(least_rank, most_rank))]


def normal(*sizes):
    return torch.randn(sizes)


def case(op, function, inputs, args=(), layer=None):
    name = str(len(cases))
    inputs = [x.double().requires_grad_() if x.is_floating_point() else x for x in inputs]
    tensors = {str(i): x for i, x in enumerate(inputs)}
    for key, tensor in layer.double().state_dict(keep_vars=True).items() if layer else ():
        for theirs, ours in OUR_NAMES.items():
            key = key.replace(theirs, ours)
        if key != "num_batches_tracked":
            tensors[key] = tensor
    for key, x in tensors.items():
        given[f"{name}/{key}"] = (x.detach().float() if x.is_floating_point() else x).contiguous().clone()
    result = function(*inputs)
    given[f"{name}/seed"] = seed = normal(*result.shape)
    if result.requires_grad:
        result.backward(seed.double())
    expected[f"{name}/out"] = result.detach()
    for key, x in tensors.items():
        expected[f"{name}/{key}"] = (torch.zeros_like(x) if x.grad is None else x.grad) if x.requires_grad else x
    cases[name] = json.dumps(
        {"op": op, "args": list(args), "strided": [x.dim() > 0 and rng.random() < 0.5 for x in inputs]}
    )


def element_cases():
    whole = shape()
    pair = [normal(*[rng.choice([n, n, 1]) for n in whole[rng.randint(0, 1) :]]) for _ in range(2)]
    for op in ("add", "sub", "mul", "div"):
        case(op, getattr(torch, op), pair)
    for op in ("maximum", "minimum", "lt", "le", "gt", "ge", "eq", "ne"):
        case(op, getattr(torch, op), [x.round() for x in pair])
    case("where", torch.where, [normal(*whole) > 0, *pair])
    x = normal(*shape()) * 3
    for op in ("abs", "exp", "relu", "leaky_relu", "sigmoid", "tanh", "softplus", "silu", "gelu"):
        case(op, getattr(torch, op, None) or getattr(F, op), [x])
    case("gelu_tanh", lambda x: F.gelu(x, approximate="tanh"), [x])
    case("clamp", lambda x: x.clamp(-0.5, 1), [x])
    for op, function in (("log", torch.log), ("sqrt", torch.sqrt), ("pow", lambda x: x**1.5)):
        case(op, function, [x.abs() + 0.1])
    for op in ("binary_cross_entropy_with_logits", "mse_loss", "l1_loss", "huber_loss"):
        case(op, lambda a, b, op=op: getattr(F, op)(a, b, reduction="sum"), [x, torch.rand(x.shape)])


def reduction_cases():
    x, filled = normal(*shape(1, 6)), normal(*shape(1, 6, 1))
    for op, value in (("sum", x), ("mean", filled), ("amax", filled.round()), ("amin", filled), ("var", filled)):
        axes, keep = rng.sample(range(value.dim()), rng.randint(1, value.dim())), rng.randint(0, 1)
        options = {"dim": axes, "keepdim": bool(keep)} | ({"correction": 0} if op == "var" else {})
        case(op, lambda x, op=op, options=options: getattr(torch, op)(x, **options), [value], [keep, *axes])
    case("prod", lambda x: x.prod(-1), [(x * 2).round() / 2], [0, -1])
    for op, value in (
        ("softmax", x),
        ("log_softmax", x),
        ("logsumexp", filled),
        ("argmax", filled),
        ("argmin", filled),
        ("flatten", x),
    ):
        axis = rng.randrange(-value.dim(), value.dim())
        case(op, lambda x, op=op, axis=axis: getattr(torch, op)(x, axis), [value], [axis])


def view_cases():
    x = normal(*shape(1))
    axis, order = rng.randrange(x.dim()), rng.sample(range(x.dim()), x.dim())
    start = rng.randint(0, x.shape[axis])
    rest = x.shape[axis] - start
    case("permute", lambda x: x.permute(order), [x], order)
    case("narrow", lambda x: x.narrow(axis, start, rest // 2), [x], [axis, start, rest // 2])
    case("split", lambda x: x.split([start, rest], axis)[1], [x], [axis, start, rest])
    case("cat", lambda *parts: torch.cat(parts, axis), [x, x.narrow(axis, 0, start)], [axis])
    case("stack", lambda *parts: torch.stack(parts, axis), [x, -x], [axis])
    distinct = normal(*x.shape).argsort(axis).narrow(axis, 0, start)
    case("gather", lambda x, i: x.gather(axis, i), [x, distinct // 2], [axis])
    if distinct.numel() > 0:
        case("scatter", lambda x, i, v: x.scatter(axis, i, v), [x, distinct, normal(*distinct.shape)], [axis])
        case(
            "scatter_add",
            lambda x, i, v: x.scatter_add(axis, i, v),
            [x, distinct // 2, normal(*distinct.shape)],
            [axis],
        )
    table, mode = normal(size(1), size(1)), rng.randint(0, 1)
    case("embedding", lambda t, i: F.embedding(i, t), [table, torch.randint(len(table), shape(0, 2))])
    offsets = torch.tensor([0] + [size() for _ in range(size(1))]).cumsum(0)
    case(
        "embedding_bag",
        lambda t, i, o: F.embedding_bag(i, t, o[:-1], mode=["sum", "mean"][mode], padding_idx=0),
        [table, torch.randint(len(table), (int(offsets[-1]),)), offsets],
        [mode],
    )


def product_cases():
    batch, m, k, n = shape(0, 2), size(), size(), size()
    case(
        "matmul",
        torch.matmul,
        [
            normal(*rng.choice([[k], [*batch, m, k]])),
            normal(*rng.choice([[k], [k, n], [*batch[1:], k, n], [*batch, k, n]])),
        ],
    )
    case("linear", F.linear, [normal(*batch, k), normal(n, k), normal(n)])
    width = size(2) + 1
    case(
        "layer_norm",
        lambda x, w, b: F.layer_norm(x, [width], w, b),
        [normal(*batch, width), normal(width), normal(width)],
    )
    for op in ("cross_entropy", "nll_loss"):
        case(
            op,
            lambda x, y, op=op: getattr(F, op)(x, y, ignore_index=0, reduction="sum"),
            [normal(m, width), torch.randint(width, (m,))],
        )
    queries, keys, depth = rng.choice([0, 1, 5, 150]), rng.choice([1, 5, 150, 300]), size(1)
    qkv = [normal(*batch, queries, depth), normal(*batch, keys, depth), normal(*batch, keys, width)]
    case("attention", lambda *x: F.scaled_dot_product_attention(*x, is_causal=True), qkv, [1])
    mask = rng.choice([normal(queries, keys), normal(*batch, 1, keys) > -0.5])
    case("attention", lambda q, k, v, m: F.scaled_dot_product_attention(q, k, v, m.detach()), [*qkv, mask], [0])


def image_cases():
    groups, window = rng.randint(1, 3), [rng.randint(1, 3) for _ in range(2)]
    stride, padding, dilation = ([rng.randint(least, 2) for _ in range(2)] for least in (1, 0, 1))
    inputs, outputs = size(1), groups * size(1)
    x = normal(rng.randint(0, 3), groups * inputs, rng.randint(5, 9), rng.randint(5, 9))
    case(
        "conv2d",
        lambda *x: F.conv2d(*x, stride, padding, dilation, groups),
        [x, normal(outputs, inputs, *window), normal(outputs)],
        [*stride, *padding, *dilation, groups],
    )
    margin, output = rng.randint(0, min(window) // 2), [rng.randint(1, 6) for _ in range(2)]
    for op in ("max_pool2d", "avg_pool2d"):
        case(
            op, lambda x, op=op: getattr(F, op)(x, window, stride[0], margin), [x.round()], [*window, stride[0], margin]
        )
        case("adaptive_" + op, lambda x, op=op: getattr(F, "adaptive_" + op)(x, output), [x], output)
    training = rng.randint(0, 1)
    norm = nn.BatchNorm2d(x.shape[1]).train(bool(training))
    for tensor in (norm.weight, norm.bias, norm.running_mean, norm.running_var):
        nn.init.uniform_(tensor, 0.5, 2)
    case("BatchNorm", norm, [x + 10], [training], norm)


def sequence_cases():
    batch, length, inputs, width, layers, both = (
        size(1),
        size(1),
        size(1),
        size(1),
        rng.randint(1, 2),
        rng.randint(0, 1),
    )
    for op in ("RNN", "GRU", "LSTM"):
        net = getattr(nn, op)(inputs, width, layers, bidirectional=bool(both))

        def run(x, lengths, hidden, cell, op=op, net=net):
            packed = nn.utils.rnn.pack_padded_sequence(x, lengths, True, enforce_sorted=False)
            output, state = net(packed, (hidden, cell) if op == "LSTM" else hidden)
            output = nn.utils.rnn.pad_packed_sequence(output, True, total_length=length)[0]
            return torch.cat([output.flatten(), (sum(state) if op == "LSTM" else state).flatten()])

        states = [normal(layers * (1 + both), batch, width) for _ in range(2)]
        case(
            op,
            run,
            [normal(batch, length, inputs), torch.randint(1, length + 1, (batch,)), *states],
            [width, layers, both],
            net,
        )
    heads = rng.randint(1, 3)
    x = normal(batch, length, 4 * heads)
    heads_layer = nn.MultiheadAttention(4 * heads, heads, batch_first=True)
    case(
        "MultiheadAttention",
        lambda x, m: heads_layer(x, m, m)[0],
        [x, normal(batch, size(1), 4 * heads)],
        [heads],
        heads_layer,
    )
    block = nn.TransformerEncoderLayer(4 * heads, heads, width, 0, "gelu", batch_first=True, norm_first=bool(both))
    case("TransformerEncoderLayer", block, [x], [heads, width, both], block)


def agrees(ours, theirs):
    scale = max(1, float(theirs.double().abs().max())) if theirs.numel() else 1
    return ours.shape == theirs.shape and torch.allclose(ours.double(), theirs.double(), 0, 1e-4 * scale)


def main():
    for _ in range(40):
        for make in (element_cases, reduction_cases, view_cases, product_cases, image_cases, sequence_cases):
            make()
    with tempfile.TemporaryDirectory() as folder:
        save_file(given, f"{folder}/in", cases)
        subprocess.run(["build/tests/bin/run_ops", f"{folder}/in", f"{folder}/out"], check=True)
        ours = load_file(f"{folder}/out")
        wrong = [key for key, theirs in expected.items() if not agrees(ours[key], theirs)]
    for key in wrong:
        print(f"differs: {key}, {list(expected[key].shape)}, of {cases[key.split('/')[0]]}")
    print(f"{len(cases)} cases, {len(expected)} tensors, {len(wrong)} differ")
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
