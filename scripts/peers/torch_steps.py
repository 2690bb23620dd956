"""Trains one recipe with PyTorch, under torchrun or alone, and writes the speed and memory fields of --report."""

import argparse
import itertools
import json
import os
import re
import statistics
import time
from pathlib import Path

import torch
from torch import distributed, nn
from torch_recipes import FASHION_MNIST, GCIDE, RECIPES, Recipe


def step_seconds(recipe: Recipe, steps: int, device: str, amp: str) -> list[float]:
    """Each time covers zeroing, forward, backward, reduction and update, but not loading."""
    rank, ranks = int(os.environ.get("RANK", "0")), int(os.environ.get("WORLD_SIZE", "1"))
    if device == "cuda":
        torch.cuda.set_device(rank % torch.cuda.device_count())
        torch.backends.cudnn.benchmark = True
    model: nn.Module = recipe.model.to(device)
    if ranks > 1:
        distributed.init_process_group("nccl" if device == "cuda" and not recipe.sparse else "gloo")
        model = nn.parallel.DistributedDataParallel(
            model, gradient_as_bucket_view=not recipe.sparse, broadcast_buffers=False
        )
    optimizer = recipe.optimizer()
    scaler = torch.amp.GradScaler(device, enabled=amp == "fp16")
    half = torch.float16 if amp == "fp16" else torch.bfloat16
    shares = (
        [field.chunk(ranks)[rank].to(device) for field in batch] for batch in itertools.islice(recipe.batches, steps)
    )
    times = []
    for inputs, targets in shares:
        start = time.perf_counter()
        optimizer.zero_grad()
        with torch.autocast(device, half, enabled=amp != "off"):
            loss = recipe.loss(model(inputs), targets)
        scaler.scale(loss).backward()
        if recipe.clip_norm:
            scaler.unscale_(optimizer)
            nn.utils.clip_grad_norm_(model.parameters(), recipe.clip_norm)
        scaler.step(optimizer)
        scaler.update()
        if device == "cuda":
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipe", choices=RECIPES)
    parser.add_argument("--steps", type=int, required=True)
    parser.add_argument("--data", type=Path, help="a folder of images or a text; Fashion-MNIST or GCIDE by default")
    parser.add_argument("--device", choices=["cpu", "gpu"], default="cpu")
    parser.add_argument("--amp", choices=["off", "fp16", "bf16"], default="off")
    parser.add_argument("--report", type=Path, required=True)
    args = parser.parse_args()
    torch.manual_seed(0)
    data = args.data or (FASHION_MNIST if args.recipe in ("mlp", "cnn", "resnet") else GCIDE)
    times = step_seconds(RECIPES[args.recipe](data), args.steps, "cuda" if args.device == "gpu" else "cpu", args.amp)
    if os.environ.get("RANK", "0") == "0":
        peak_kib = int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])
        report = {"step_ms_median": 1e3 * statistics.median(times), "peak_rss_mib": [peak_kib / 1024]}
        args.report.write_text(json.dumps(report))


if __name__ == "__main__":
    main()
