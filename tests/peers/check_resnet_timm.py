#!/usr/bin/env python3
"""train-resnet agrees with timm and Pillow, and fine-tunes the published timm/resnet18.a1_in1k on two ranks.

It needs timm and Pillow, and downloads those weights from Hugging Face.
"""

import csv
import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import timm
import torch
from huggingface_hub import hf_hub_download
from PIL import Image, ImageDraw, ImageFilter
from safetensors.torch import load_file, save_file

PROGRAMS = Path("build/bin").resolve()
MEAN, DEVIATION = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])
rng = np.random.default_rng(0)


def train_resnet(folder: Path, *flags: object) -> None:
    launcher = [PROGRAMS / "paddle-launch", "--nproc_per_node", 2, PROGRAMS / "train-resnet", "--device", "cpu"]
    subprocess.run([str(word) for word in (*launcher, *flags)], cwd=folder, check=True, stdout=subprocess.DEVNULL)


def drawing(shape: str, width: int, height: int) -> Image.Image:
    image = Image.fromarray(rng.integers(60, 200, (4, 4, 3), dtype=np.uint8)).resize((width, height))
    for _ in range(5):
        side = int(rng.integers(height // 6, height // 3))
        x, y = int(rng.integers(width - side)), int(rng.integers(height - side))
        getattr(ImageDraw.Draw(image), shape)((x, y, x + side, y + side), fill=tuple(rng.integers(30, 220, 3)))
    return image.filter(ImageFilter.GaussianBlur(1))


def pixels(path: str, size: int) -> torch.Tensor:
    """Resized in floating point, since Pillow rounds 8-bit images after each axis."""
    image = Image.open(path).convert("RGB")
    side = min(image.size)
    left, top = (image.width - side) / 2, (image.height - side) / 2
    box = (left, top, left + side, top + side)
    bands = [band.convert("F").resize((size, size), Image.Resampling.BICUBIC, box) for band in image.split()]
    return ((torch.from_numpy(np.stack(bands, -1)).clamp(0, 255) / 255 - MEAN) / DEVIATION).permute(2, 0, 1)


def compare(name: str, folder: Path, model: torch.nn.Module, weights: object, size: int) -> None:
    flags = ("--predict", folder / "mixed", "--output", "out", "--logits")
    train_resnet(folder, "--init", weights, "--size", size, *flags)
    rows = list(csv.reader((folder / "out").read_text().splitlines()))
    assert [row[2] for row in rows] == sorted(map(str, (folder / "mixed").iterdir()))
    with torch.no_grad():
        expected = model.eval()(torch.stack([pixels(row[2], size) for row in rows]))
    difference = (torch.tensor([list(map(float, row[3:])) for row in rows]) - expected).abs().max()
    print(f"{name}: logits of up to {expected.abs().max():.2f} differ from timm's by {difference:.1e}")
    assert difference < 1e-3 * min(1, expected.abs().max())


def with_random_norms(architecture: str) -> torch.nn.Module:
    """timm starts each block's last scale at 0, which would hide the block."""
    model = timm.create_model(architecture, num_classes=7, zero_init_last=False)
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            torch.nn.init.uniform_(layer.weight, 0.5, 1)
            torch.nn.init.normal_(layer.bias, std=0.1)
    return model


def main(folder: Path) -> None:
    torch.manual_seed(0)
    (folder / "mixed").mkdir()
    for mode, suffix in (("RGB", "png"), ("L", "png"), ("P", "png"), ("RGB", "jpg"), ("L", "jpg"), ("CMYK", "jpg")):
        drawing("ellipse", 224, 224).convert(mode).save(folder / "mixed" / f"{mode}.{suffix}")
    drawing("rectangle", 640, 427).save(folder / "mixed" / "large.JPEG", progressive=True)
    drawing("rectangle", 90, 130).save(folder / "mixed" / "small.png")

    published = hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")
    compare("resnet18.a1_in1k", folder, timm.create_model("resnet18.a1_in1k", pretrained=True), published, 224)
    for architecture in ("resnet50", "seresnext50_32x4d"):
        model = with_random_norms(architecture)
        save_file(model.state_dict(), folder / "random")
        compare(architecture, folder, model, "random", 64)

    for shape in ("ellipse", "rectangle"):
        (folder / "shapes" / shape).mkdir(parents=True)
        for i in range(80):
            drawing(shape, 120, 100).save(folder / "shapes" / shape / f"{i}.jpg")
    flags = ("--size", 96, "--validation", 0.25, "--save", "tuned", "--report", "report")
    train_resnet(folder, "--init", published, "--data", "shapes", *flags)
    metrics = json.loads((folder / "report").read_text())["metrics"]
    print(f"fine-tuned: {metrics}")
    assert metrics["evaluated"] == 40 and metrics["accuracy"] >= 0.9
    tuned = timm.create_model("resnet18", num_classes=2)
    tuned.load_state_dict(load_file(folder / "tuned"))
    compare("fine-tuned", folder, tuned, "tuned", 96)

    train_resnet(folder, "--init", published, "--data", "shapes", "--freeze-backbone", *flags)
    metrics = json.loads((folder / "report").read_text())["metrics"]
    print(f"with a frozen backbone: {metrics}")
    assert metrics["accuracy"] >= 0.85
    before, after = load_file(published), load_file(folder / "tuned")
    assert {name for name in after if not torch.equal(after[name], before[name])} == {"fc.weight", "fc.bias"}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
