#!/usr/bin/env python3
"""Times PyTorch's sparse allreduce on Gloo and ours in turn, and prints PyTorch's time over ours.

Run it from the repository root, with a Python that has PyTorch, after building paddle-launch and paddle-dp-bench.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HEIGHT, WIDTH = 1_000_000, 64
CASES = ["zipf-4096", "zipf-65536", "uniform-65536"]
WARM_UP, CALLS = 2, 11


def run_pytorch_rank(report: Path) -> None:
    """Writes what `paddle-dp-bench sparse --json` writes: the median time of the slowest rank, on unmerged rows."""
    import numpy as np
    import torch
    import torch.distributed as dist

    dist.init_process_group("gloo")
    random = np.random.default_rng(dist.get_rank())
    results = []
    for case in CASES:
        law, count = case.split("-")
        rows = (random.zipf(1.1, int(count)) if law == "zipf" else random.integers(0, HEIGHT, int(count))) % HEIGHT
        index, value = torch.from_numpy(rows)[None], torch.randn(int(count), WIDTH)
        times = torch.zeros(WARM_UP + CALLS, dtype=torch.float64)
        for call in range(len(times)):
            table = torch.sparse_coo_tensor(index.clone(), value.clone(), (HEIGHT, WIDTH), check_invariants=False)
            dist.barrier()
            start = time.perf_counter()
            dist.all_reduce(table)
            times[call] = time.perf_counter() - start
        dist.all_reduce(times, dist.ReduceOp.MAX)
        results.append({"case": case, "us": {"pytorch": times[WARM_UP:].median().item() * 1e6}})
    if dist.get_rank() == 0:
        report.write_text(json.dumps(results))
    dist.destroy_process_group()


def microseconds(command: list[str], name: str) -> dict[str, float]:
    """Runs `command`, which takes the path of its report last, and returns the time of each case."""
    with tempfile.TemporaryDirectory() as folder:
        environment = {**os.environ, "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
        job = subprocess.run(
            [*command, "report.json"], cwd=folder, env=environment, capture_output=True, text=True, check=False
        )
        if job.returncode != 0:
            sys.exit(f"{' '.join(command)} has failed:\n{job.stdout}{job.stderr}")
        return {row["case"]: row["us"][name] for row in json.loads(Path(folder, "report.json").read_text())}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5, help="how often each side runs")
    parser.add_argument("--bin", type=Path, default=Path("build/bin"), help="where our programs are")
    parser.add_argument("--pytorch-rank", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.pytorch_rank:
        run_pytorch_rank(options.pytorch_rank)
        return

    programs = options.bin.resolve()
    ranks = ["--nproc_per_node", str(options.ranks)]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--master_addr", "127.0.0.1", *ranks]
    theirs = [*torchrun, str(Path(__file__).resolve()), "--pytorch-rank"]
    bench = [str(programs / "paddle-dp-bench"), "sparse", "--cases", ",".join(CASES), "--json"]
    ours = [str(programs / "paddle-launch"), *ranks, *bench]
    rounds = [(microseconds(theirs, "pytorch"), microseconds(ours, "ours")) for _ in range(options.rounds)]

    print(f"{'case':<16}{'PyTorch us':>12}{'ours us':>12}   ratio (range)")
    for case in CASES:
        their_time, our_time = (statistics.median(side[case] for side in sides) for sides in zip(*rounds, strict=True))
        ratios = [their_round[case] / our_round[case] for their_round, our_round in rounds]
        spread = f"{statistics.median(ratios):.1f} ({min(ratios):.1f}-{max(ratios):.1f})"
        print(f"{case:<16}{their_time:>12.0f}{our_time:>12.0f}   {spread}")


if __name__ == "__main__":
    main()
