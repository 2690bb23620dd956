"""Generated click logs in Criteo's layout: a label, 13 numbers and 26 categories. Run it as FILE ROWS [SEED]."""

import sys
from pathlib import Path

import numpy as np

NUMBERS, FIELDS, IDS = 13, 26, 1_000_000


def draw(rows: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Labels, numbers and ids. Each field's ids follow Zipf's law with exponent 1.1, and each id has a true weight."""
    truth = np.random.default_rng(7)
    weights, slopes = truth.normal(0, 0.3, (IDS, FIELDS)), truth.normal(0, 0.15, NUMBERS)
    frequencies = np.arange(1, IDS + 1) ** -1.1
    ids = random.choice(IDS, (rows, FIELDS), p=frequencies / frequencies.sum())
    numbers = random.standard_normal((rows, NUMBERS)).round(3)
    logits = np.take_along_axis(weights, ids, 0).sum(1) + numbers @ slopes - 1.5
    return (random.logistic(size=rows) < logits).astype(int), numbers, ids


def write(path: Path, rows: int, seed: int) -> None:
    labels, numbers, ids = draw(rows, np.random.default_rng(seed))
    names = ["label", *(f"I{i + 1}" for i in range(NUMBERS)), *(f"C{i + 1}" for i in range(FIELDS))]
    formats = ["%d"] + ["%.3f"] * NUMBERS + ["v%08d"] * FIELDS
    np.savetxt(path, np.column_stack([labels, numbers, ids]), formats, ",", header=",".join(names), comments="")


if __name__ == "__main__":
    write(Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]) if len(sys.argv) > 3 else 0)
