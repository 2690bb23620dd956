"""Scores word vectors on WordSim-353."""

import math
import re
import statistics
import sys
from pathlib import Path


def ranks_of(values: list[float]) -> list[float]:
    """Equal values share their mean rank."""
    return [sum(other < value for other in values) + values.count(value) / 2 for value in values]


def read_pairs(path: Path) -> list[tuple[str, ...]]:
    """The lines that hold two words and a score. Any other but a first-line heading or a # comment is refused."""
    pairs: list[tuple[str, ...]] = []
    for number, line in enumerate(path.read_text(encoding="utf-8-sig").splitlines(), 1):
        fields = re.sub(r'[\s,;"]+', " ", line.lower()).strip()
        if pair := re.fullmatch(r"([a-z]+) ([a-z]+) (\+?[0-9]*\.?[0-9]+(?:e[-+]?[0-9]+)?)", fields):
            pairs.append(pair.groups())
        elif fields and not fields.startswith("#") and number > 1:
            sys.exit(f"{path}, line {number}: expected two words and a score, as in 'tiger,cat,7.35', not {line!r}")
    return pairs


def spearman_on(pairs: Path, vectors_file: Path) -> float:
    """How well cosines order the pairs whose words both have a vector."""
    scored = read_pairs(pairs)
    wanted = {word for row in scored for word in row[:2]}
    vectors = {}
    with vectors_file.open(encoding="utf-8") as lines:
        next(lines)
        for word, numbers in (line.split(" ", 1) for line in lines):
            if word in wanted:
                vectors[word] = [float(number) for number in numbers.split()]
    known = [(vectors[a], vectors[b], float(score)) for a, b, score in scored if a in vectors and b in vectors]
    if len(known) < 2:
        sys.exit(f"{pairs}: fewer than two lines hold two known words and a score")
    cosines = [sum(x * y for x, y in zip(a, b, strict=True)) / math.hypot(*a) / math.hypot(*b) for a, b, _ in known]
    return statistics.correlation(ranks_of(cosines), ranks_of([score for _, _, score in known]))
