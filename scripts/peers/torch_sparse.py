"""Under torchrun, times PyTorch's sparse allreduce on Gloo, and writes what `paddle-dp-bench sparse --json` writes."""

import argparse
import json
import time
from pathlib import Path

import numpy as np
import torch
from torch import distributed

HEIGHT, WIDTH = 1_000_000, 64
WARM_UP, CALLS = 2, 11


def microseconds(case: str, random: np.random.Generator) -> float:
    """The median time of the slowest rank, on unmerged rows."""
    law, count = case.split("-")
    rows = (random.zipf(1.1, int(count)) if law == "zipf" else random.integers(0, HEIGHT, int(count))) % HEIGHT
    index, value = torch.from_numpy(rows)[None], torch.randn(int(count), WIDTH)
    times = torch.zeros(WARM_UP + CALLS, dtype=torch.float64)
    for call in range(len(times)):
        table = torch.sparse_coo_tensor(index.clone(), value.clone(), (HEIGHT, WIDTH), check_invariants=False)
        distributed.barrier()
        start = time.perf_counter()
        distributed.all_reduce(table)
        times[call] = time.perf_counter() - start
    distributed.all_reduce(times, distributed.ReduceOp.MAX)
    return times[WARM_UP:].median().item() * 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", required=True, help="such as zipf-4096,uniform-65536")
    parser.add_argument("--json", type=Path, required=True)
    args = parser.parse_args()
    distributed.init_process_group("gloo")
    random = np.random.default_rng(distributed.get_rank())
    results = [{"case": case, "us": {"pytorch": microseconds(case, random)}} for case in args.cases.split(",")]
    if distributed.get_rank() == 0:
        args.json.write_text(json.dumps(results))
    distributed.destroy_process_group()


if __name__ == "__main__":
    main()
