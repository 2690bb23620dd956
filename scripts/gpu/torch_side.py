"""Trains one of speed.py's models with PyTorch, on made-up batches that are on the device beforehand.

Usage: torch_side.py MODEL [--rehearse]. It answers each line of its input with a line of JSON:
`time` gives the median step, and `compile` makes later steps use torch.compile.
"""

import json
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional
from workloads import FIELDS, FULL, IDS_OF_A_FIELD, MODELS, NUMBERS, REHEARSAL, Sizes, steps_of


@dataclass
class Training:
    """The model takes a batch's tensors and returns its loss."""

    model: nn.Module
    optimizer: Callable[..., torch.optim.Optimizer]
    draw_batch: Callable[[], list[Tensor]]
    attention_flops: int = 0
    # torch.compile cannot make sparse gradients, so a model with tables names the part after them.
    compiled_part: nn.Module | None = None


class Classifier(nn.Sequential):
    def forward(self, inputs: Tensor, labels: Tensor) -> Tensor:
        for layer in self:
            inputs = layer(inputs)
        return functional.cross_entropy(inputs.flatten(0, -2), labels.flatten())


class Positions(nn.Embedding):
    def forward(self, x: Tensor) -> Tensor:
        return x + self.weight


class Block(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.qkv, self.out = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width)), nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU("tanh"), nn.Linear(4 * width, width)
        )

    def forward(self, x: Tensor) -> Tensor:
        heads = self.qkv(x).unflatten(2, (3 * self.heads, -1)).transpose(1, 2).chunk(3, 1)
        x = x + self.out(functional.scaled_dot_product_attention(*heads, is_causal=True).transpose(1, 2).flatten(2))
        return x + self.mlp(x)


def gpt2(sizes: Sizes) -> Training:
    padded = -(-sizes.vocabulary // 64) * 64  # As anyone who cares for speed does.
    tokens, head = nn.Embedding(padded, sizes.width), nn.Linear(sizes.width, padded, bias=False)
    tokens.weight = head.weight
    blocks = [Block(sizes.width, sizes.heads) for _ in range(sizes.depth)]
    return Training(
        Classifier(tokens, Positions(sizes.context, sizes.width), *blocks, nn.LayerNorm(sizes.width), head),
        partial(torch.optim.AdamW, lr=1e-5, fused=True),
        lambda: [torch.randint(sizes.vocabulary, (sizes.windows, sizes.context)) for _ in range(2)],
        attention_flops=12 * sizes.depth * sizes.windows * sizes.context**2 * sizes.width,
    )


def convolution(inputs: int, outputs: int, window: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(inputs, outputs, window, stride, window // 2, bias=False), nn.BatchNorm2d(outputs))


class Bottleneck(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        middle = outputs // 4
        self.first, self.second = convolution(inputs, middle, 1), convolution(middle, middle, 3, stride)
        self.third = convolution(middle, outputs, 1)
        self.shortcut = nn.Identity() if inputs == outputs else convolution(inputs, outputs, 1, stride)

    def forward(self, x: Tensor) -> Tensor:
        return self.third(self.second(self.first(x).relu_()).relu_()).add_(self.shortcut(x)).relu_()


def resnet50(sizes: Sizes) -> Training:
    layers, width = [convolution(1, 64, 7, 2), nn.ReLU(True), nn.MaxPool2d(3, 2, 1)], 64
    for stage, blocks in enumerate([3, 4, 6, 3]):
        for block in range(blocks):
            layers.append(Bottleneck(width, 256 << stage, 2 if stage > 0 and block == 0 else 1))
            width = 256 << stage
    model = Classifier(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, 10))
    return Training(
        model.to(memory_format=torch.channels_last),
        partial(torch.optim.SGD, lr=1e-5, momentum=0.9, weight_decay=5e-4, fused=True),
        lambda: [torch.rand(sizes.images, 1, sizes.side, sizes.side), torch.randint(10, (sizes.images,))],
    )


def relu_layers(*widths: int) -> list[nn.Module]:
    pairs = zip(widths, widths[1:], strict=False)
    return [layer for pair in pairs for layer in (nn.Linear(*pair), nn.ReLU(True))][:-1]


def mlp(sizes: Sizes) -> Training:
    return Training(
        Classifier(*relu_layers(784, 512, 256, 10)),
        partial(torch.optim.Adam, fused=True),
        lambda: [torch.rand(sizes.batch("mlp"), 784), torch.randint(10, (sizes.batch("mlp"),))],
    )


class ClickLoss(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.mlp = nn.Sequential(*relu_layers(FIELDS * 16 + NUMBERS, 256, 128, 1))

    def forward(self, wide: Tensor, deep: Tensor, numbers: Tensor, clicks: Tensor) -> Tensor:
        logits = wide.sum(1) + self.mlp(torch.hstack([deep.flatten(1), numbers]))
        return functional.binary_cross_entropy_with_logits(logits, clicks)


class WideAndDeep(nn.Module):
    def __init__(self, rows: int) -> None:
        super().__init__()
        self.wide, self.deep = nn.Embedding(rows, 1, sparse=True), nn.Embedding(rows, 16, sparse=True)
        self.loss = ClickLoss()

    def forward(self, ids: Tensor, numbers: Tensor, clicks: Tensor) -> Tensor:
        return self.loss(self.wide(ids), self.deep(ids), numbers, clicks)


def clicks(sizes: Sizes) -> Training:
    def draw_batch() -> list[Tensor]:
        ids = (IDS_OF_A_FIELD ** torch.rand(sizes.clicks, FIELDS)).long() * FIELDS + torch.arange(FIELDS)
        return [ids % sizes.table_rows, torch.randn(sizes.clicks, NUMBERS), torch.rand(sizes.clicks, 1).round()]

    model = WideAndDeep(sizes.table_rows)
    return Training(model, partial(torch.optim.Adagrad, lr=0.05), draw_batch, compiled_part=model.loss)


def flops_of_a_step(training: Training, batch: list[Tensor]) -> int:
    """Of the products, with backward as twice the forward, and causal attention as if it were whole, as PaLM counts."""
    flops = [training.attention_flops]
    layers = [layer for layer in training.model.modules() if isinstance(layer, nn.Linear | nn.Conv2d)]
    hooks = [
        layer.register_forward_hook(lambda layer, _, output: flops.append(6 * output.numel() * layer.weight[0].numel()))
        for layer in layers
    ]
    with torch.no_grad():
        training.model(*batch)
    for hook in hooks:
        hook.remove()
    return sum(flops)


def main() -> None:
    name, rehearsal = sys.argv[1], "--rehearse" in sys.argv
    answers, sys.stdout = sys.stdout, sys.stderr
    device = "cpu" if rehearsal else "cuda"
    torch.backends.cudnn.benchmark = True
    with torch.device(device):
        training = {make.__name__: make for make in (gpt2, resnet50, mlp, clicks)}[name](
            REHEARSAL if rehearsal else FULL
        )
        batches = [training.draw_batch() for _ in range(4)]
    optimizer = training.optimizer(training.model.parameters())
    facts = {"flops": flops_of_a_step(training, batches[0]), "card": "" if rehearsal else torch.cuda.get_device_name()}

    def seconds_of_step(step: int) -> float:
        """It ends with reading the loss, as ours does."""
        start = time.perf_counter()
        optimizer.zero_grad()
        with torch.autocast(device, torch.bfloat16, enabled=MODELS[name][1]):
            loss = training.model(*batches[step % len(batches)])
        loss.backward()
        optimizer.step()
        loss.item()
        return time.perf_counter() - start

    for command in sys.stdin:
        if command == "compile\n":
            # The mode reduce-overhead uses CUDA graphs, as our replay does. A rehearsal only traces.
            options = {"backend": "eager"} if rehearsal else {"mode": "reduce-overhead"}
            (training.compiled_part or training.model).compile(**options)
        times = [seconds_of_step(step) for step in range(steps_of(name, rehearsal) if command == "time\n" else 3)]
        if not rehearsal:
            torch.cuda.empty_cache()
        print(json.dumps({"ms": 1e3 * statistics.median(times), **facts}), file=answers, flush=True)


if __name__ == "__main__":
    main()
