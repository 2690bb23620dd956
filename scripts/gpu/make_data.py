"""Writes the data of check-gpu's bands into a folder. The bands must be measured again after any change here."""

import gzip
import math
import random
import shutil
import struct
import sys
from pathlib import Path

FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")
GCIDE = Path("/usr/share/dictd/gcide.dict.dz")
IMAGES = {"train": 6400, "t10k": 1000}
TEXT_BYTES = 3_000_000
CLICKS = {"train": 25_600, "test": 5000}
IDS_OF_COLUMNS = {"user": 1000, "item": 300, "site": 20}


def write_images(folder: Path) -> None:
    """The first images of each part, which are in no order of class."""
    folder.mkdir(exist_ok=True)
    for part, count in IMAGES.items():
        for name, header_bytes, item_bytes in (("images-idx3", 16, 28 * 28), ("labels-idx1", 8, 1)):
            file = f"{part}-{name}-ubyte.gz"
            with gzip.open(FASHION_MNIST / file) as whole:
                start = bytearray(whole.read(header_bytes + count * item_bytes))
            struct.pack_into(">I", start, 4, count)
            (folder / file).write_bytes(gzip.compress(start, compresslevel=6, mtime=0))


def write_text(path: Path) -> None:
    with gzip.open(GCIDE) as whole:
        path.write_text(whole.read(TEXT_BYTES).decode("ascii", errors="ignore"))


def write_clicks(folder: Path) -> None:
    """Clicks follow a logistic model of a price and of a weight for each id. Ids follow Zipf's law."""
    rng = random.Random(1)
    weights = [[rng.gauss(0, 1) for _ in range(count)] for count in IDS_OF_COLUMNS.values()]
    for part, count in CLICKS.items():
        lines = ["click,price," + ",".join(IDS_OF_COLUMNS)]
        for _ in range(count):
            price = rng.gauss(50, 10)
            ids = [int(len(column) ** rng.random()) for column in weights]
            logit = -1 - (price - 50) / 20 + sum(column[i] for column, i in zip(weights, ids, strict=True))
            clicked = rng.random() < 1 / (1 + math.exp(-logit))
            lines.append(f"{clicked:d},{price:.2f}," + ",".join(map(str, ids)))
        (folder / f"clicks-{part}.csv").write_text("\n".join(lines) + "\n")


def main() -> None:
    if not FASHION_MNIST.exists() or not GCIDE.exists():
        sys.exit("make_data.py needs Debian's packages dataset-fashion-mnist and dict-gcide")
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    write_images(folder / "images")
    write_text(folder / "text.txt")
    write_clicks(folder)
    for package in ("dataset-fashion-mnist", "dict-gcide"):
        shutil.copy(f"/usr/share/doc/{package}/copyright", folder / f"{package}.copyright")


if __name__ == "__main__":
    main()
