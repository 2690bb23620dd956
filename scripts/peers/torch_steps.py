"""Trains one recipe with PyTorch, under torchrun or alone, and writes the speed and memory fields of --report."""

import argparse
import functools
import itertools
import json
import os
import re
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, distributed, nn
from torch_recipes import FASHION_MNIST, GCIDE, RECIPES, Recipe


class Training:
    """A recipe on this rank, which can take steps eagerly and through `torch.compile`, in any order."""

    def __init__(self, recipe: Recipe, device: str = "cpu", amp: str = "off", init_method: str = "env://") -> None:
        self.recipe, self.device, self.amp = recipe, device, amp
        self.rank, self.ranks = int(os.environ.get("RANK", "0")), int(os.environ.get("WORLD_SIZE", "1"))
        if device == "cuda":
            torch.cuda.set_device(self.rank % torch.cuda.device_count())
            torch.backends.cudnn.benchmark = True
        self.model: nn.Module = recipe.model.to(device)
        if self.ranks > 1:
            backend = "nccl" if device == "cuda" and not recipe.sparse else "gloo"
            distributed.init_process_group(backend, init_method, rank=self.rank, world_size=self.ranks)
            self.model = nn.parallel.DistributedDataParallel(
                self.model, gradient_as_bucket_view=not recipe.sparse, broadcast_buffers=False
            )
        self.optimizer = recipe.optimizer()
        self.scaler = torch.amp.GradScaler(device, enabled=amp == "fp16")
        # An epoch's short last batch is left out, as it would be compiled anew.
        first = next(recipe.batches)
        self.batches = itertools.chain([first], (batch for batch in recipe.batches if len(batch[0]) == len(first[0])))

    def loss(self, inputs: Tensor, targets: Tensor) -> Tensor:
        return self.recipe.loss(self.model(inputs), targets)

    @functools.cached_property
    def compiled_loss(self) -> Callable[[Tensor, Tensor], Tensor]:
        return torch.compile(self.loss)

    def report_of_steps(self, steps: int, compiled: bool) -> dict[str, Any]:
        """A step's time covers zeroing, forward, backward, reduction and update, but not loading."""
        half = torch.float16 if self.amp == "fp16" else torch.bfloat16
        times = []
        for batch in itertools.islice(self.batches, steps):
            inputs, targets = (field.chunk(self.ranks)[self.rank].to(self.device) for field in batch)
            start = time.perf_counter()
            self.optimizer.zero_grad()
            with torch.autocast(self.device, half, enabled=self.amp != "off"):
                loss = (self.compiled_loss if compiled else self.loss)(inputs, targets)
            self.scaler.scale(loss).backward()
            if self.recipe.clip_norm:
                self.scaler.unscale_(self.optimizer)
                nn.utils.clip_grad_norm_(self.model.parameters(), self.recipe.clip_norm)
            self.scaler.step(self.optimizer)
            self.scaler.update()
            if self.device == "cuda":
                torch.cuda.synchronize()
            times.append(time.perf_counter() - start)
        peak_kib = int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])
        return {"step_ms_median": 1e3 * statistics.median(times), "peak_rss_mib": [peak_kib / 1024]}


def recipe_named(name: str, data: Path | None) -> Recipe:
    torch.manual_seed(0)
    return RECIPES[name](data or (FASHION_MNIST if name in ("mlp", "cnn", "resnet") else GCIDE))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipe", choices=RECIPES)
    parser.add_argument("--steps", type=int, required=True)
    parser.add_argument("--data", type=Path, help="a folder of images or a text; Fashion-MNIST or GCIDE by default")
    parser.add_argument("--device", choices=["cpu", "gpu"], default="cpu")
    parser.add_argument("--amp", choices=["off", "fp16", "bf16"], default="off")
    parser.add_argument("--compile", action="store_true", help="run the model and its loss through torch.compile")
    parser.add_argument("--report", type=Path, required=True)
    args = parser.parse_args()
    training = Training(recipe_named(args.recipe, args.data), "cuda" if args.device == "gpu" else "cpu", args.amp)
    report = training.report_of_steps(args.steps, args.compile)
    if training.rank == 0:
        args.report.write_text(json.dumps(report))


if __name__ == "__main__":
    main()
