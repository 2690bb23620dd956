"""Trains one recipe on GPUs, and says whether it reaches its band. Exits with 77 if its data is missing."""

import argparse
import json
import math
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

BANDS = {"mlp": 0.86, "cnn": 0.87, "word2vec": 0.57}
SKIPPED = 77


def ranks_of(values: list[float]) -> list[float]:
    """Equal values share their mean rank."""
    return [sum(other < value for other in values) + values.count(value) / 2 for value in values]


def spearman_on(pairs: Path, vectors_file: Path) -> float:
    """How well cosines order the pairs, of which each line has two words and a score."""
    rows = [line.lower().replace(",", " ").split() for line in pairs.read_text(encoding="utf-8-sig").splitlines()]
    scored = [row for row in rows if len(row) == 3 and row[2].replace(".", "", 1).isdigit()]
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipe", choices=BANDS)
    parser.add_argument("--amp", default="off")
    parser.add_argument("--device", default="gpu")
    parser.add_argument("--images", default="", help="the folder of Fashion-MNIST")
    parser.add_argument("--text", default="", help="GCIDE")
    parser.add_argument("--wordsim", default="", help="WordSim-353")
    parser.add_argument("--launcher-flags", default="", help="for paddle-launch, which is looked up on PATH")
    args = parser.parse_args()
    of_words = args.recipe == "word2vec"
    for name in ["text", "wordsim"] if of_words else ["images"]:
        if not getattr(args, name) or not Path(getattr(args, name)).exists():
            print(f"as its data is missing: give --{name}")
            sys.exit(SKIPPED)

    with tempfile.TemporaryDirectory() as folder:
        report, vectors = Path(folder, "report.json"), Path(folder, "vectors")
        program = ["train-mnist", "--model", args.recipe, "--data", args.images]
        if of_words:
            program = ["train-word2vec", "--data", args.text, "--vectors", str(vectors)]
        flags = ["--device", args.device, "--amp", args.amp, "--report", str(report)]
        launcher = ["paddle-launch", "--log_dir", "", *args.launcher_flags.split()]
        if subprocess.run([*launcher, *program, *flags], check=False).returncode != 0:
            sys.exit("the training failed")
        result = json.loads(report.read_text())
        score = spearman_on(Path(args.wordsim), vectors) if of_words else result["metrics"]["accuracy"]
    if len(set(result["weights_digest"])) > 1:
        sys.exit("the ranks ended with different weights")
    print(f"{score:.4f} against a band from {BANDS[args.recipe]}, on back end {result['backend']}")
    sys.exit(not score >= BANDS[args.recipe])


if __name__ == "__main__":
    main()
