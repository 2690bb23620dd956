"""The ranks of compare_backend.py. They time Gloo and our back end in turn, or show one fault on one back end."""

import itertools
import json
import os
import signal
import statistics
import sys
import time
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path
from typing import Any

import numpy as np
import paddle_dp.torch
import torch
from torch import Tensor, distributed
from torch_sparse import HEIGHT, WIDTH
from torch_steps import recipe_named

BACKENDS = ("gloo", paddle_dp.torch.NAME)
ROUNDS = 5
Timer = Callable[[distributed.ProcessGroup], float]


def allreduce_timer(make: Callable[[], Tensor], calls: int) -> Timer:
    def seconds(group: distributed.ProcessGroup) -> float:
        times = torch.zeros(1 + calls, dtype=torch.float64)
        for call in range(len(times)):
            tensor = make()
            distributed.barrier(group)
            start = time.perf_counter()
            distributed.all_reduce(tensor, group=group)
            times[call] = time.perf_counter() - start
        distributed.all_reduce(times, distributed.ReduceOp.MAX, group)
        return times[1:].median().item()

    return seconds


def dense_timer(size: int) -> Timer:
    buffer = torch.empty(size // 4)
    return allreduce_timer(lambda: buffer.fill_(1), 3 if size > 8 << 20 else 41)


def sparse_timer(law: str, count: int) -> Timer:
    random = np.random.default_rng(distributed.get_rank())
    rows = torch.from_numpy((random.zipf(1.1, count) if law == "zipf" else random.integers(0, HEIGHT, count)) % HEIGHT)
    values = torch.randn(count, WIDTH)
    shape = (HEIGHT, WIDTH)
    return allreduce_timer(
        lambda: torch.sparse_coo_tensor(rows[None].clone(), values.clone(), shape, check_invariants=False), 5
    )


def step_timer(name: str, losses: dict[str, list[float]]) -> Timer:
    """Each back end trains a model of its own, on the same batches."""
    trainings: dict[str, Any] = {}

    def seconds(group: distributed.ProcessGroup) -> float:
        backend = distributed.get_backend(group)
        if backend not in trainings:
            recipe = recipe_named(name, None)
            batches = list(itertools.islice(recipe.batches, 40))
            options = {"process_group": group, "gradient_as_bucket_view": not recipe.sparse}
            model = torch.nn.parallel.DistributedDataParallel(recipe.model, **options)
            trainings[backend] = recipe, model, recipe.optimizer(), batches
        recipe, model, optimizer, batches = trainings[backend]
        times = []
        for batch in batches:
            inputs, targets = (field.chunk(group.size())[group.rank()] for field in batch)
            start = time.perf_counter()
            optimizer.zero_grad()
            (loss := recipe.loss(model(inputs), targets)).backward()
            optimizer.step()
            times.append(time.perf_counter() - start)
            losses.setdefault(backend, []).append(loss.item())
        return statistics.median(times)

    return seconds


def time_all(report: Path) -> None:
    distributed.init_process_group("gloo")
    groups = [distributed.new_group(backend=name) for name in BACKENDS]
    results: dict[str, Any] = {}

    def measure(case: str, timer: Timer) -> None:
        rounds = [[timer(group) for group in groups] for _ in range(ROUNDS)]
        results[case] = {"gloo": [times[0] for times in rounds], "ours": [times[1] for times in rounds]}

    for size in (8, 1 << 10, 16 << 10, 256 << 10, 1 << 20, 4 << 20, 25 << 20, 256 << 20):
        measure(f"dense {size} B", dense_timer(size))
    for law, count in (("zipf", 4096), ("zipf", 65536), ("uniform", 65536)):
        measure(f"sparse {law}-{count}", sparse_timer(law, count))
    for name in ("mlp", "word2vec"):
        losses: dict[str, list[float]] = {}
        measure(f"DDP {name}", step_timer(name, losses))
        results[f"DDP {name}"]["loss_gap"] = max(abs(a - b) for a, b in zip(*losses.values(), strict=True))
    if distributed.get_rank() == 0:
        report.write_text(json.dumps(results))


def show_fault(backend: str, fault: str, report: Path) -> None:
    """Rank 1 is at fault, and rank 0 reports what it has seen."""
    distributed.init_process_group(backend, timeout=timedelta(seconds=45))
    rank = distributed.get_rank()
    tensor = torch.ones(4, dtype=torch.int32 if rank == 1 and fault == "type" else torch.float32)
    distributed.barrier()
    if rank == 1 and fault != "type":
        time.sleep(0.1)
        os.kill(os.getpid(), signal.SIGKILL if fault == "killed" else signal.SIGSTOP)
    start = time.perf_counter()
    try:
        distributed.all_reduce(tensor)
        seen = f"no error, and the sum {tensor.tolist()}"
    except RuntimeError as error:
        seen = f"{type(error).__name__}: {error}"
    if rank == 0:
        report.write_text(json.dumps({"seconds": time.perf_counter() - start, "seen": seen}))


if __name__ == "__main__":
    time_all(Path(sys.argv[1])) if len(sys.argv) == 2 else show_fault(sys.argv[1], sys.argv[2], Path(sys.argv[3]))
