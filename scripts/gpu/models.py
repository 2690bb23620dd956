"""Trains each full model for a few steps on made-up data, and fails unless the card gives the CPU's losses.

Any arguments go before each program that uses the card.
"""

import json
import math
import random
import string
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

TEXT = ["--data", "text", "--width", "16", "--context", "8"]
MODELS = {
    "gpt": ["train-gpt", *TEXT, "--depth", "1", "--dropout", "0.1"],
    "lstm": ["train-lstm", *TEXT],
    "gru": ["train-lstm", *TEXT, "--model", "gru"],
    "resnet": ["train-resnet", "--data", ".", "--lr", "0.01"],
}


def write_data(folder: Path) -> None:
    rng = random.Random(1)
    (folder / "text").write_text("".join(rng.choices(string.ascii_letters + " \n", k=400)))
    for part in ("train", "t10k"):
        for name, shape, limit in (("images-idx3", [8, 12, 12], 256), ("labels-idx1", [8], 3)):
            header = struct.pack(f">HBB{len(shape)}I", 0, 8, len(shape), *shape)
            (folder / f"{part}-{name}-ubyte").write_bytes(
                header + bytes(i % limit for i in rng.sample(range(math.prod(shape)), math.prod(shape)))
            )


def losses(command: list[str], device: str, folder: Path) -> list[float]:
    flags = ["--steps", "3", "--batch", "4", "--device", device, "--amp", "off", "--report", "report"]
    if subprocess.run(command + flags, cwd=folder, check=False, stdout=subprocess.DEVNULL).returncode != 0:
        sys.exit(f"{' '.join(command + flags)} failed")
    return [float(loss) for loss in json.loads((folder / "report").read_text())["losses"]]


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_data(folder)
        for model, command in MODELS.items():
            pairs = zip(losses(sys.argv[1:] + command, "gpu", folder), losses(command, "cpu", folder), strict=True)
            gaps = [abs(card - host) for card, host in pairs]
            print(f"{model}: the losses differ from the CPU's by", *(f"{gap:.1e}" for gap in gaps))
            if not all(gap <= 2e-3 for gap in gaps):  # Leaves room for tensor cores' rounding, and fails on a NaN.
                sys.exit(1)


if __name__ == "__main__":
    main()
