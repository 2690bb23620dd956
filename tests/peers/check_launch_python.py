#!/usr/bin/env python3
"""Ordinary data-parallel scripts for PyTorch and for Paddle train on two ranks under paddle-launch.

Run without arguments, this file launches itself once for each package. Each rank fits y = w x on its own sample, so
the two end with the expected weight only if their gradients were averaged.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

STEPS = 5
RATE = 0.1


def expected_weight() -> float:
    weight = 0.0
    for _ in range(STEPS):
        weight -= RATE * sum(2 * (weight * x - 3) * x for x in (1, 2)) / 2
    return weight


def train_with_torch() -> float:
    import torch
    import torch.distributed as dist

    dist.init_process_group("gloo")
    layer = torch.nn.Linear(1, 1, bias=False)
    torch.nn.init.zeros_(layer.weight)
    model = torch.nn.parallel.DistributedDataParallel(layer)
    optimizer = torch.optim.SGD(model.parameters(), lr=RATE)
    for _ in range(STEPS):
        optimizer.zero_grad()
        ((model(torch.tensor([[dist.get_rank() + 1.0]])) - 3) ** 2).sum().backward()
        optimizer.step()
    dist.destroy_process_group()
    return float(layer.weight.item())


def train_with_paddle() -> float:
    import paddle
    import paddle.distributed as dist

    dist.init_parallel_env()
    layer = paddle.nn.Linear(1, 1, weight_attr=paddle.nn.initializer.Constant(0), bias_attr=False)
    model = paddle.DataParallel(layer)
    optimizer = paddle.optimizer.SGD(RATE, parameters=model.parameters())
    for _ in range(STEPS):
        optimizer.clear_grad()
        ((model(paddle.to_tensor([[dist.get_rank() + 1.0]])) - 3) ** 2).sum().backward()
        optimizer.step()
    return float(layer.weight.item())


TRAINERS = {"torch": train_with_torch, "paddle": train_with_paddle}


def check(package: str) -> None:
    with tempfile.TemporaryDirectory() as logs:
        flags = ["--nproc_per_node", "2", "--devices", "cpu", "--log_dir", logs]
        environment = {**os.environ, "PYTHON_EXEC": sys.executable}
        subprocess.run(["build/bin/paddle-launch", *flags, __file__, package], env=environment, check=True, timeout=300)
        for rank in range(2):
            weight = float(Path(logs, f"workerlog.{rank}").read_text().split("weight=")[1].split()[0])
            if abs(weight - expected_weight()) > 1e-5:
                sys.exit(f"{package}: rank {rank} ended with {weight}, not {expected_weight()}")
    print(f"{package}: both ranks end with the weight {expected_weight():.5f}")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        print(f"weight={TRAINERS[sys.argv[1]]()}")
    else:
        for name in TRAINERS:
            check(name)
