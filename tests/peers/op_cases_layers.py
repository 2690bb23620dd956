"""Cases for the layers, which are given the state of PyTorch's."""

import torch
from op_cases import FLOATS, Case, family, wide
from op_cases_networks import activated, convolution_options, offsets_of
from op_cases_tensors import ACTIVATIONS
from op_runner import ours
from torch import nn


def layer_case(op, layer, inputs, options, run=None, kind="summed"):
    def forward(layer, *inputs):
        return activated(layer(*inputs), options.get("activation"))

    return Case(op, run or forward, inputs, options | {"training": layer.training}, kind, layer)


def shaken(layer):
    """A norm starts with ones and zeros, which would hide a mix-up."""
    for tensor in layer.state_dict().values():
        if tensor.is_floating_point():
            tensor.uniform_(0.5, 2)
    return layer


@family(*FLOATS)
def without_parameters(d):
    x = d.values(*d.shape(1), scale=3)
    axis, rate, training = d.axis(x), d.choice([0.0, 0.25, 0.5]), d.flag()
    for op, function in ACTIVATIONS.items():
        yield Case(op.title().replace("_", ""), function, [x], kind="pointwise")
    yield Case("LeakyRelu", nn.LeakyReLU(0.2), [x], {"slope": 0.2}, "pointwise")
    yield Case("Softmax", nn.Softmax(axis), [x], {"axis": axis})
    yield Case("Flatten", nn.Flatten(axis), [x], {"axis": axis}, "copied")
    # The random numbers cannot be PyTorch's, so the places are those that the same seed drops from ones.
    options = {"rate": rate, "training": training}
    kept = ours("Dropout", torch.ones_like(x), **options) != 0
    yield Case("Dropout", lambda x: x * kept / (1 - rate) if training else x, [x], options, "pointwise")


@family(*FLOATS)
def with_weights(d):
    x, outputs, bias = d.values(*d.shape(0, 2), d.size(1)), d.size(1), d.flag()
    linear, options = nn.Linear(x.shape[-1], outputs, bias), {"outputs": outputs, "bias": bias}
    yield layer_case("Linear", linear, [x], options | {"activation": d.maybe("relu")})
    yield layer_case("Sequential", nn.Sequential(linear, nn.Tanh()), [x], options, kind="chained")
    for rank in (1, 2, 3):
        x, outputs, window, options = convolution_options(d, rank)
        extra = {"output_padding": [d.randrange(step) for step in options["stride"]]}
        for op, both, own in (
            (f"Conv{rank}d", {}, {"activation": d.maybe("relu")}),
            (f"ConvTranspose{rank}d", extra, {}),
        ):
            layer = getattr(nn, op)(x.shape[1], outputs, window, bias=bias, **options, **both)
            yield layer_case(
                op, layer, [x], options | both | own | {"outputs": outputs, "window": window, "bias": bias}
            )
    height, width, padding, pooling = d.size(1), d.size(1), d.maybe(0), d.choice(["sum", "mean"])
    options, offsets = {"padding_id": padding, "sparse": d.flag()}, offsets_of(d.size() for _ in range(d.size(1)))
    table, ids = nn.Embedding(height, width, padding), d.indices(height, *d.shape(0, 2))
    yield layer_case("Embedding", table, [ids], options, lambda layer, ids: layer(ids.long()), "copied")
    bags = nn.EmbeddingBag(height, width, mode=pooling, padding_idx=padding)
    inputs, options = [d.indices(height, int(offsets[-1])), offsets], options | {"pooling": pooling}
    yield layer_case("EmbeddingBag", bags, inputs, options, lambda layer, i, o: layer(i.long(), o[:-1]))


@family(*FLOATS)
def norm_layers(d):
    groups, epsilon, affine, momentum = d.randint(1, 3), d.choice([1e-5, 1e-2]), d.flag(), d.choice([0.1, 0.5])
    channels, rank, options = groups * d.size(1), d.randint(1, 3), {"epsilon": epsilon}
    x = d.values(d.randint(1, 3), channels, *(d.randint(3, 5) for _ in range(rank)))
    yield layer_case("LayerNorm", shaken(nn.LayerNorm(x.shape[-1], epsilon)), [x], options)
    yield layer_case("RmsNorm", shaken(nn.RMSNorm(x.shape[-1], epsilon)), [x], options)
    yield layer_case("GroupNorm", shaken(nn.GroupNorm(groups, channels, epsilon)), [x], options | {"groups": groups})
    norm = getattr(nn, f"InstanceNorm{rank}d")(channels, epsilon, affine=affine)
    yield layer_case("InstanceNorm", shaken(norm), [x], options | {"affine": affine})
    for x, axes in ((x, rank), (d.values(d.size(3), channels), 1)):  # noqa: B020
        norm = getattr(nn, f"BatchNorm{axes}d")(channels, epsilon, momentum).train(d.flag())
        own = {"momentum": momentum, "activation": d.maybe("relu"), "synchronised": d.flag()}
        yield layer_case("BatchNorm", shaken(norm), [x], options | own)


def dropout_without_chance(d):
    """A rate, and whether the layer is training, for which no random number matters."""
    return d.choice([(0.0, True), (0.0, True), (0.5, False), (1.0, True)])


@family(*FLOATS)
def recurrent(d):
    batch, length, inputs, width = d.randint(1, 3), d.randint(1, 6), d.size(1), d.size(1)
    layers, both, (rate, training) = d.randint(1, 2), d.flag(), dropout_without_chance(d)
    lengths = d.maybe(torch.randint(1, length + 1, (batch,)))
    options = {"width": width, "layers": layers, "bidirectional": both, "dropout": rate, "lengths": lengths}

    def run(net, x, *state):
        sizes = torch.full([batch], length) if lengths is None else lengths
        packed = nn.utils.rnn.pack_padded_sequence(x, sizes, True, enforce_sorted=False)
        output, state = net(packed, state[0] if len(state) == 1 else state or None)
        output = nn.utils.rnn.pad_packed_sequence(output, True, total_length=length)[0]
        # migrating.md: the state of a 16-bit network is float32.
        return output, *map(wide, state if isinstance(state, tuple) else [state])

    for op, network, parts in (("SimpleRnn", nn.RNN, 1), ("Gru", nn.GRU, 1), ("Lstm", nn.LSTM, 2)):
        net = network(inputs, width, layers, bidirectional=both, dropout=rate).train(training)
        state = [d.values(layers * (1 + both), batch, width) for _ in range(parts * d.flag())]
        yield layer_case(op, net, [d.values(batch, length, inputs), *state], options, run, "chained")


@family(*FLOATS)
def transformers(d):
    batch, length, heads, causal = d.randint(1, 3), d.size(1), d.randint(1, 3), d.flag()
    x, (rate, training) = d.values(batch, length, 4 * heads), dropout_without_chance(d)
    memory, options = (
        d.maybe(d.values(batch, d.size(1), 4 * heads)),
        {"heads": heads, "causal": causal, "dropout": rate},
    )

    def hidden(keys):
        return torch.ones(length, keys.shape[1]).triu(1) != 0 if causal else None

    def attend(layer, x, memory):
        keys = x if memory is None else memory
        return layer(x, keys, keys, attn_mask=hidden(keys))[0]

    layer = nn.MultiheadAttention(4 * heads, heads, rate, batch_first=True).train(training)
    yield layer_case("MultiHeadAttention", layer, [x, memory], options, attend, "chained")
    width, activation, first, epsilon = d.maybe(d.size(1)), d.choice(["relu", "gelu"]), d.flag(), d.choice([1e-5, 1e-2])
    block = nn.TransformerEncoderLayer(4 * heads, heads, width or 16 * heads, rate, activation, epsilon, True, first)
    block.dropout.p = 0  # We drop only what each half adds, and nothing inside the feed-forward network.
    shaken(block.norm1), shaken(block.norm2)
    options = options | {"hidden_width": width, "activation": activation, "norm_first": first, "epsilon": epsilon}
    options |= {"attention_dropout": rate}
    yield layer_case("TransformerBlock", block.train(training), [x], options, lambda b, x: b(x, hidden(x)), "chained")
