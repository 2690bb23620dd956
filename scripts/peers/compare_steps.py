"""Times a training step of each recipe, ours and PyTorch's in turn, and prints the ratios as a table."""

import argparse
import os
import statistics
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from runs import ROOT, Ratio, launch, report_of, rounded, torchrun

# Our command for each recipe, and enough steps for a steady median.
RUNS = {
    "mlp": (["train-mnist"], 400),
    "cnn": (["train-mnist", "--model", "cnn"], 60),
    "word2vec": (["train-word2vec"], 150),
    "resnet": (["train-resnet"], 40),
    "gpt": (["train-gpt", "--held-out-windows", "16"], 50),
    "lstm": (["train-lstm", "--held-out-windows", "16"], 80),
}


@dataclass
class Timings:
    """The median step of each round in milliseconds, and the most memory that a rank has taken in MiB."""

    ms: list[float]
    mib: float

    @property
    def median_ms(self) -> float:
        return statistics.median(self.ms)

    def add(self, report: dict[str, Any]) -> None:
        self.ms.append(report["step_ms_median"])
        self.mib = max(self.mib, *report["peak_rss_mib"])


def time_in_turn(commands: dict[str, tuple[list[str], int | None]], rounds: int) -> dict[str, Timings]:
    """Each command comes with its threads a rank, if it has to be told."""
    timings = {name: Timings([], 0) for name in commands}
    for _ in range(rounds):
        for name, (command, threads) in commands.items():
            timings[name].add(report_of([*command, "--report"], threads))
    return timings


def compare(recipe: str, args: argparse.Namespace, peers: dict[str, int]) -> dict[str, Timings]:
    """`peers` names the numbers of ranks that PyTorch is run on. Our timings are under "ours"."""
    (program, *flags), steps = RUNS[recipe]
    common = ["--steps", str(args.steps or steps), "--device", args.device, "--amp", args.amp]
    if data := args.text if recipe in ("word2vec", "gpt", "lstm") else args.images:
        common += ["--data", str(data.resolve())]
    commands: dict[str, tuple[list[str], int | None]] = {
        "ours": ([*launch(args.bin.resolve(), args.ranks, program), *flags, *common], None)
    }
    for name, ranks in peers.items():
        threads = max(1, len(os.sched_getaffinity(0)) // ranks)
        commands[name] = ([*torchrun(ranks, "torch_steps.py"), recipe, *common, *["--compile"] * args.compile], threads)
    return time_in_turn(commands, args.rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipes", nargs="*", default=list(RUNS), help=f"any of {', '.join(RUNS)}; all by default")
    parser.add_argument("--bin", type=Path, default=ROOT / "build/bin", help="the folder of our programs")
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--one-process", action="store_true", help="give PyTorch one process with all the cores")
    parser.add_argument("--compile", action="store_true", help="run PyTorch's model through torch.compile")
    parser.add_argument("--device", choices=["cpu", "gpu"], default="cpu")
    parser.add_argument("--amp", choices=["off", "fp16", "bf16"], default="off")
    parser.add_argument("--text", type=Path, help="for the text recipes, in place of GCIDE")
    parser.add_argument("--images", type=Path, help="a folder of gzipped IDX files, in place of Fashion-MNIST")
    parser.add_argument("--steps", type=int, help="in each run; by default enough for a steady median")
    args = parser.parse_args()
    if unknown := set(args.recipes) - set(RUNS):
        parser.error(f"no such recipe: {', '.join(unknown)}")
    print("| Model | Ours, ms | PyTorch, ms | Ratio (range) | Ours, MiB | PyTorch, MiB |\n|---|---|---|---|---|---|")
    for recipe in args.recipes:
        ours, peer = compare(recipe, args, {"peer": 1 if args.one_process else args.ranks}).values()
        times = f"{rounded(ours.median_ms)} | {rounded(peer.median_ms)} | {Ratio.of_rounds(peer.ms, ours.ms)}"
        print(f"| {recipe} | {times} | {ours.mib:.0f} | {peer.mib:.0f} |", flush=True)


if __name__ == "__main__":
    main()
