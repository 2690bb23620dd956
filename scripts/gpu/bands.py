"""Trains recipes, prints their scores as a table, and fails unless each lies in its band."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from make_data import FASHION_MNIST, GCIDE
from wordsim import spearman_on

SKIPPED = 77


@dataclass
class Recipe:
    """A command, and for each metric of its report the lowest and the highest score that is right."""

    command: list[str]
    bands: dict[str, tuple[float, float]]


def short_recipes(data: Path) -> dict[str, Recipe]:
    """For the data of make_data.py. `--measure 8` on the CPU gives the bands."""
    # The settings keep the seeds' scores close together, so that a band is narrow enough to show a fault.
    images = ["--data", str(data / "images"), "--schedule", "linear"]
    text = ["--data", str(data / "text.txt"), "--schedule", "linear"]
    windows = [*text, "--batch", "8", "--held-out-windows", "64"]
    clicks = ["--data", str(data / "clicks-train.csv"), "--test", str(data / "clicks-test.csv")]
    return {
        "mlp": Recipe(["train-mnist", *images, "--steps", "150"], {"accuracy": (0.795, 0.833), "loss": (0.495, 0.564)}),
        "cnn": Recipe(
            ["train-mnist", "--model", "cnn", *images, "--steps", "100", "--batch", "32"],
            {"accuracy": (0.703, 0.770), "loss": (0.568, 0.874)},
        ),
        "resnet": Recipe(
            ["train-resnet", *images, "--steps", "100", "--batch", "32", "--lr", "0.01"],
            {"accuracy": (0.528, 0.807), "loss": (0.979, 1.333)},
        ),
        "word2vec": Recipe(["train-word2vec", *text, "--steps", "200"], {"loss": (2.790, 2.954)}),
        "ctr": Recipe(
            ["train-ctr", *clicks, "--label", "click", "--numeric", "price", "--epochs", "1"],
            {"auc": (0.794, 0.802), "loss": (0.511, 0.525)},
        ),
        "gpt": Recipe(["train-gpt", *windows, "--steps", "200", "--depth", "2"], {"loss": (2.193, 2.414)}),
        "lstm": Recipe(["train-lstm", *windows, "--steps", "100"], {"loss": (2.467, 2.853)}),
    }


def full_recipes(images: Path, text: Path) -> dict[str, Recipe]:
    """The programs' defaults, on the whole data sets."""
    return {
        "mlp": Recipe(["train-mnist", "--data", str(images)], {"accuracy": (0.86, 1)}),
        "cnn": Recipe(["train-mnist", "--model", "cnn", "--data", str(images)], {"accuracy": (0.87, 1)}),
        "word2vec": Recipe(["train-word2vec", "--data", str(text)], {"spearman": (0.57, 1)}),
    }


def scores_of(recipe: Recipe, args: argparse.Namespace, amp: str, seed: int = 0) -> dict[str, float] | None:
    """None if the run has gone wrong, which its output then explains."""
    with tempfile.TemporaryDirectory() as folder:
        report_file, vectors = Path(folder, "report.json"), Path(folder, "vectors")
        flags = ["--device", args.device, "--amp", amp, "--seed", str(seed), "--report", str(report_file)]
        if amp == "fp16" and not args.full:
            flags += ["--loss-scale", "1024"]  # A short run cannot spare the steps that finding a scale would skip.
        if "spearman" in recipe.bands:
            flags += ["--vectors", str(vectors)]
        if subprocess.run([*args.launcher, *recipe.command, *flags], stdout=sys.stderr, check=False).returncode != 0:
            return None
        report = json.loads(report_file.read_text())
        if report["device"] != args.device or len(set(report["weights_digest"])) > 1:
            print(f"it ran on {report['device']}, and the ranks' digests are {report['weights_digest']}")
            return None
        if "spearman" in recipe.bands:
            return {"spearman": spearman_on(Path(args.wordsim), vectors)}
        return {metric: float(report["metrics"][metric]) for metric in recipe.bands}


def check(name: str, recipe: Recipe, args: argparse.Namespace, amp: str) -> bool:
    scores = scores_of(recipe, args, amp)
    if scores is None:
        print(f"| {name} | {amp} | | | | FAILED to train |", flush=True)
        return False
    inside = {metric: low <= scores[metric] <= high for metric, (low, high) in recipe.bands.items()}
    for metric, (low, high) in recipe.bands.items():
        result = "inside" if inside[metric] else "OUTSIDE"
        print(f"| {name} | {amp} | {metric} | {scores[metric]:.4f} | {low} to {high} | {result} |", flush=True)
    return all(inside.values())


def measure(name: str, recipe: Recipe, args: argparse.Namespace) -> None:
    """A band is the mean of the seeds' scores, give or take six of their standard deviations."""
    runs = [scores_of(recipe, args, "off", seed) or sys.exit("the training failed") for seed in range(args.measure)]
    for metric in recipe.bands:
        scores = [run[metric] for run in runs]
        mean, margin = statistics.mean(scores), 6 * statistics.stdev(scores)
        print(
            f"{name}: {metric} {min(scores):.4f} to {max(scores):.4f}; band ({mean - margin:.3f}, {mean + margin:.3f})"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("launcher", nargs="*", help="what goes before each program, which is looked up on PATH")
    parser.add_argument("--data", type=Path, required=True, help="the folder that make_data.py has written")
    parser.add_argument("--device", choices=["cpu", "gpu"], required=True)
    parser.add_argument("--recipes", help="as A,B,...; all by default")
    parser.add_argument("--amp", default="off", help="one or more of auto, off, fp16 and bf16, as A,B,...")
    parser.add_argument("--measure", type=int, metavar="SEEDS", help="print the bands that this many seeds give")
    parser.add_argument("--full", action="store_true", help="train the full recipes, on the following data")
    parser.add_argument("--images", default="", help="the folder of Fashion-MNIST; Debian's by default")
    parser.add_argument("--text", default="", help="GCIDE; Debian's by default")
    parser.add_argument("--wordsim", default="", help="WordSim-353, without which word2vec is left out")
    args = parser.parse_args()
    images, text = Path(args.images or FASHION_MNIST), Path(args.text or GCIDE)
    recipes = full_recipes(images, text) if args.full else short_recipes(args.data)
    if args.recipes:
        recipes = {name: recipes[name] for name in args.recipes.split(",")}
    if args.full and not args.wordsim and recipes.pop("word2vec", None):
        print("note: word2vec is left out, as its band needs --wordsim")
    if args.full and not args.images and not images.exists():
        print("as this host has no Fashion-MNIST: give --images")
        sys.exit(SKIPPED)

    if args.measure:
        for name, recipe in recipes.items():
            measure(name, recipe, args)
        return
    print("| Recipe | --amp | Metric | Score | Band | Result |\n|---|---|---|---|---|---|", flush=True)
    results = [check(name, recipe, args, amp) for amp in args.amp.split(",") for name, recipe in recipes.items()]
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
