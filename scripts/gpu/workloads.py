"""The sizes of the models that speed.py times, for both sides."""

from dataclasses import dataclass

NUMBERS, FIELDS, IDS_OF_A_FIELD = 13, 26, 100_000  # A click log in Criteo's layout.


@dataclass(frozen=True)
class Sizes:
    """By default GPT-2 124M, and ResNet-50 at ImageNet's size."""

    windows: int = 8
    context: int = 1024
    vocabulary: int = 50257
    depth: int = 12
    width: int = 768
    heads: int = 12
    images: int = 128
    side: int = 224
    clicks: int = 4096
    table_rows: int = 1_000_000

    def batch(self, model: str) -> int:
        return {"gpt2": self.windows, "resnet50": self.images, "mlp": 128, "clicks": self.clicks}[model]


FULL = Sizes()
REHEARSAL = Sizes(2, 16, 301, depth=1, width=32, heads=2, images=8, side=32, clicks=32, table_rows=1000)

# The steps of one timing, and whether it is in bfloat16. The small models stay in float32, because autocast's extra
# launches would slow eager PyTorch there.
MODELS = {"gpt2": (20, True), "resnet50": (20, True), "mlp": (400, False), "clicks": (50, False)}


def steps_of(model: str, rehearsal: bool) -> int:
    return 3 if rehearsal else MODELS[model][0]
