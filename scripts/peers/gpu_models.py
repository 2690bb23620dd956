"""Trains each full model for a few steps on made-up data, and fails unless the card gives the CPU's losses."""

import json
import math
import random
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
    (folder / "text").write_bytes(rng.randbytes(400))
    for part in ("train", "t10k"):
        for name, shape, limit in (("images-idx3", [8, 12, 12], 256), ("labels-idx1", [8], 3)):
            header = struct.pack(f">HBB{len(shape)}I", 0, 8, len(shape), *shape)
            (folder / f"{part}-{name}-ubyte").write_bytes(
                header + bytes(i % limit for i in rng.sample(range(math.prod(shape)), math.prod(shape)))
            )


def losses(command: list[str], device: str, folder: Path) -> list[float]:
    flags = ["--steps", "3", "--batch", "4", "--device", device, "--report", "report"]
    subprocess.run(command + flags, cwd=folder, check=True, stdout=subprocess.DEVNULL)
    return [float(loss) for loss in json.loads((folder / "report").read_text())["losses"]]


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_data(folder)
        for model, command in MODELS.items():
            pairs = zip(losses(command, "gpu", folder), losses(command, "cpu", folder), strict=True)
            gap = max(abs(card - host) for card, host in pairs)
            print(f"{model}: the losses are within {gap:.1e} of the CPU's")
            if gap > 2e-3:  # Leaves room for tensor cores' rounding.
                sys.exit(1)


if __name__ == "__main__":
    main()
