"""Times a training step of each recipe, ours and PyTorch's in turn, and prints the ratios as a table."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent

# Our command for each recipe, and enough steps for a steady median.
RUNS = {
    "mlp": (["train-mnist"], 400),
    "cnn": (["train-mnist", "--model", "cnn"], 60),
    "word2vec": (["train-word2vec"], 150),
    "gpt": (["train-gpt", "--held-out-windows", "16"], 50),
    "lstm": (["train-lstm", "--held-out-windows", "16"], 80),
    "resnet": (["train-resnet"], 40),
}


def measure(command: list[str], threads: int | None = None) -> tuple[float, float]:
    """The median step in milliseconds, and a rank's peak memory in MiB."""
    environment = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"}
    if threads:
        environment["OMP_NUM_THREADS"] = str(threads)
    with tempfile.TemporaryDirectory() as folder:
        run = subprocess.run(
            [*command, "--report", "r.json"], cwd=folder, env=environment, capture_output=True, text=True, check=False
        )
        if run.returncode != 0:
            sys.exit(f"{' '.join(command)} failed:\n{run.stdout}{run.stderr}")
        report = json.loads(Path(folder, "r.json").read_text())
    return report["step_ms_median"], max(report["peak_rss_mib"])


def compare(name: str, args: argparse.Namespace) -> str:
    (program, *flags), steps = RUNS[name]
    common = ["--steps", str(steps), "--device", args.device, "--amp", args.amp]
    if args.text and name in ("word2vec", "gpt", "lstm"):
        common += ["--data", str(args.text.resolve())]
    binaries = args.bin.resolve()
    ours = [str(binaries / "paddle-launch"), "--nproc_per_node", str(args.ranks), str(binaries / program), *flags]
    peer_ranks = 1 if args.one_process else args.ranks
    launcher = [
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
        f"--nproc-per-node={peer_ranks}",
    ]
    peer = [sys.executable, *(launcher if peer_ranks > 1 else []), str(HERE / "torch_steps.py"), name]
    peer_threads = max(1, len(os.sched_getaffinity(0)) // peer_ranks)

    rounds = [(*measure(ours + common), *measure(peer + common, peer_threads)) for _ in range(args.rounds)]
    our_ms, our_mib, peer_ms, peer_mib = (statistics.median(column) for column in zip(*rounds, strict=True))
    ratios = [theirs / own for own, _, theirs, _ in rounds]
    spread = f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
    return f"| {name} | {our_ms:.2f} | {peer_ms:.2f} | {spread} | {our_mib:.0f} | {peer_mib:.0f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipes", nargs="*", default=list(RUNS), help=f"any of {', '.join(RUNS)}; all by default")
    parser.add_argument("--bin", type=Path, default=HERE.parents[1] / "build/bin", help="the folder of our programs")
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--one-process", action="store_true", help="give PyTorch one process with all the cores")
    parser.add_argument("--device", choices=["cpu", "gpu"], default="cpu")
    parser.add_argument("--amp", choices=["off", "fp16", "bf16"], default="off")
    parser.add_argument("--text", type=Path, help="for the text recipes, in place of GCIDE")
    args = parser.parse_args()
    if unknown := set(args.recipes) - set(RUNS):
        parser.error(f"no such recipe: {', '.join(unknown)}")
    print("| Model | Ours, ms | PyTorch, ms | Ratio (range) | Ours, MiB | PyTorch, MiB |\n|---|---|---|---|---|---|")
    for name in args.recipes:
        print(compare(name, args), flush=True)


if __name__ == "__main__":
    main()
