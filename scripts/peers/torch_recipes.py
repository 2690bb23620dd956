"""The recipes of the train-* programs in PyTorch, with the same parameter names."""

import array
import gzip
import itertools
import re
from collections import Counter, OrderedDict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")
GCIDE = Path("/usr/share/dictd/gcide.dict.dz")

Batch = tuple[Tensor, Tensor]


@dataclass
class Recipe:
    model: nn.Module
    optimizer: Callable[[], torch.optim.Optimizer]
    batches: Iterator[Batch]
    loss: Callable[[Tensor, Tensor], Tensor] = functional.cross_entropy
    clip_norm: float | None = None
    sparse: bool = False


def named(**layers: nn.Module) -> nn.Sequential:
    return nn.Sequential(OrderedDict(layers))


def read_images(part: str, folder: Path = FASHION_MNIST) -> Batch:
    def elements(name: str, header_bytes: int) -> Tensor:
        data = gzip.decompress((folder / f"{part}-{name}-ubyte.gz").read_bytes())
        return torch.frombuffer(bytearray(data), dtype=torch.uint8, offset=header_bytes)

    return elements("images-idx3", 16).reshape(-1, 1, 28, 28), elements("labels-idx1", 8).long()


def image_batches(folder: Path = FASHION_MNIST, shuffle: bool = True) -> Iterator[Batch]:
    images, labels = read_images("train", folder)
    while True:
        for rows in (torch.randperm if shuffle else torch.arange)(len(images)).split(128):
            yield images[rows] / 255, labels[rows]


def text_batches(text: Path) -> Iterator[Batch]:
    data = gzip.decompress(text.read_bytes()) if text.suffix in (".gz", ".dz") else text.read_bytes()
    tokens = torch.frombuffer(bytearray(data), dtype=torch.uint8)
    while True:
        windows = tokens[torch.randint(len(tokens) - 65, (16, 1)) + torch.arange(65)].long()
        yield windows[:, :-1], windows[:, 1:]


def next_token_loss(logits: Tensor, labels: Tensor) -> Tensor:
    return functional.cross_entropy(logits.reshape(-1, logits.shape[-1]), labels.reshape(-1))


def mlp(images: Path) -> Recipe:
    model = named(
        flat=nn.Flatten(),
        fc1=nn.Linear(784, 512),
        relu1=nn.ReLU(True),
        fc2=nn.Linear(512, 256),
        relu2=nn.ReLU(True),
        fc3=nn.Linear(256, 10),
    )
    return Recipe(model, lambda: torch.optim.Adam(model.parameters(), fused=True), image_batches(images))


def cnn(images: Path) -> Recipe:
    model = named(
        conv1=nn.Conv2d(1, 32, 3, padding=1),
        relu1=nn.ReLU(True),
        pool1=nn.MaxPool2d(2),
        conv2=nn.Conv2d(32, 64, 3, padding=1),
        relu2=nn.ReLU(True),
        pool2=nn.MaxPool2d(2),
        flat=nn.Flatten(),
        fc1=nn.Linear(3136, 128),
        relu3=nn.ReLU(True),
        fc2=nn.Linear(128, 10),
    ).to(memory_format=torch.channels_last)
    return Recipe(model, lambda: torch.optim.Adam(model.parameters(), fused=True), image_batches(images))


class BasicBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs)
        self.conv2, self.bn2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False), nn.BatchNorm2d(outputs)
        projection = [nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs)]
        self.downsample = nn.Sequential(*(projection if stride > 1 else []))

    def forward(self, x: Tensor) -> Tensor:
        return (self.bn2(self.conv2(self.bn1(self.conv1(x)).relu_())) + self.downsample(x)).relu_()


def resnet(images: Path) -> Recipe:
    model = named(
        conv1=nn.Conv2d(1, 16, 3, padding=1, bias=False),
        bn1=nn.BatchNorm2d(16),
        relu=nn.ReLU(True),
        layer1=nn.Sequential(BasicBlock(16, 16, 1)),
        layer2=nn.Sequential(BasicBlock(16, 32, 2)),
        layer3=nn.Sequential(BasicBlock(32, 64, 2)),
        pool=nn.AdaptiveAvgPool2d(1),
        flat=nn.Flatten(),
        fc=nn.Linear(64, 10),
    ).to(memory_format=torch.channels_last)
    return Recipe(
        model,
        lambda: torch.optim.SGD(model.parameters(), 0.1, 0.9, weight_decay=5e-4, fused=True),
        image_batches(images),
    )


class GptBlock(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(128), nn.LayerNorm(128)
        self.attention = nn.ModuleDict({"qkv": nn.Linear(128, 384), "out": nn.Linear(128, 128)})
        self.up, self.down = nn.Linear(128, 512), nn.Linear(512, 128)

    def forward(self, x: Tensor) -> Tensor:
        heads = self.attention["qkv"](self.norm1(x)).reshape(*x.shape[:2], 12, 32).transpose(1, 2).chunk(3, 1)
        mixed = functional.scaled_dot_product_attention(*heads, is_causal=True)
        x = x + self.attention["out"](mixed.transpose(1, 2).reshape(x.shape))
        return x + self.down(functional.gelu(self.up(self.norm2(x))))


class Gpt(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.tokens, self.positions = nn.Embedding(256, 128), nn.Embedding(64, 128)
        self.blocks = nn.Sequential(*(GptBlock() for _ in range(4)))
        self.norm, self.head = nn.LayerNorm(128), nn.Linear(128, 256)

    def forward(self, ids: Tensor) -> Tensor:
        return self.head(self.norm(self.blocks(self.tokens(ids) + self.positions.weight)))


def gpt(text: Path) -> Recipe:
    model = Gpt()
    return Recipe(model, lambda: torch.optim.AdamW(model.parameters(), fused=True), text_batches(text), next_token_loss)


class CharLstm(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.tokens, self.lstm, self.head = (
            nn.Embedding(256, 64),
            nn.LSTM(64, 256, batch_first=True),
            nn.Linear(256, 256),
        )

    def forward(self, ids: Tensor) -> Tensor:
        states, _ = self.lstm(self.tokens(ids))
        return self.head(states)


def lstm(text: Path) -> Recipe:
    model = CharLstm()
    return Recipe(
        model,
        lambda: torch.optim.Adam(model.parameters(), 2e-3, fused=True),
        text_batches(text),
        next_token_loss,
        clip_norm=1,
    )


class SkipGram(nn.Module):
    def __init__(self, words: int) -> None:
        super().__init__()
        self.centre, self.context = nn.Embedding(words, 128, sparse=True), nn.Embedding(words, 128, sparse=True)
        nn.init.uniform_(self.centre.weight, -0.5 / 128, 0.5 / 128)
        nn.init.zeros_(self.context.weight)

    def forward(self, ids: Tensor) -> Tensor:
        """Each row of `ids` is a centre word, its neighbour, and the noise words."""
        return (self.context(ids[:, 1:]) * self.centre(ids[:, :1])).sum(2)


def read_word_ids(text: Path) -> Tensor:
    """Line by line, so that the words' strings do not count towards the peak of memory."""

    def words() -> Iterator[bytes]:
        with (gzip.open if text.suffix in (".gz", ".dz") else open)(text, "rb") as lines:
            while block := b"".join(itertools.islice(lines, 10_000)):
                yield from re.findall(rb"[a-z]+", block.lower())

    numbers = {word: i for i, (word, count) in enumerate(Counter(words()).most_common()) if count >= 5}
    return torch.frombuffer(array.array("i", (numbers[word] for word in words() if word in numbers)), dtype=torch.int32)


def word2vec(text: Path) -> Recipe:
    ids = read_word_ids(text)
    counts = ids.bincount().float()
    kept = ids[torch.rand(len(ids)) < (1e-4 * len(ids) / counts).sqrt()[ids]].long()

    def batches() -> Iterator[Batch]:
        is_neighbour = (torch.arange(6) == 0).float().repeat(2048, 1)
        while True:
            places = torch.randint(5, len(kept) - 5, (2048, 1))
            distances = torch.arange(5.0, 0, -1).multinomial(2048, True)[:, None] + 1
            neighbours = kept[places + distances * (2 * torch.randint(2, (2048, 1)) - 1)]
            noise = (counts**0.75).multinomial(2048 * 5, True).reshape(2048, 5)
            yield torch.cat([kept[places], neighbours, noise], 1), is_neighbour

    def loss(scores: Tensor, targets: Tensor) -> Tensor:
        return 6 * functional.binary_cross_entropy_with_logits(scores, targets)

    model = SkipGram(len(counts))
    return Recipe(model, lambda: torch.optim.Adagrad(model.parameters(), 0.1), batches(), loss, sparse=True)


# Each takes its data: a folder of IDX files, or a text.
RECIPES: dict[str, Callable[[Path], Recipe]] = {make.__name__: make for make in (mlp, cnn, word2vec, gpt, lstm, resnet)}
