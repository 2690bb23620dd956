"""Times the heavy ops, forward and backward on one thread, ours and PyTorch's in turn, and prints a table."""

import argparse
import itertools
import json
import statistics
import subprocess
import time
from pathlib import Path
from typing import Any

import torch
from runs import ROOT, Ratio, rounded
from torch.nn import functional

Options = dict[str, Any]
# The op, the shapes of its inputs, and its options.
CASES: list[tuple[str, list[list[int]], Options]] = [
    ("conv1d", [[16, 128, 512], [128, 128, 3], [128]], {"padding": 1}),
    ("conv1d", [[8, 32, 4000], [64, 32, 9], [64]], {"stride": 4, "padding": 4}),
    ("conv3d", [[2, 32, 16, 32, 32], [32, 32, 3, 3, 3], [32]], {"padding": 1}),
    ("conv_transpose1d", [[8, 128, 256], [128, 64, 16], [64]], {"stride": 8, "padding": 4}),
    ("conv_transpose2d", [[8, 128, 32, 32], [128, 64, 2, 2], [64]], {"stride": 2}),
    ("conv_transpose2d", [[16, 128, 16, 16], [128, 64, 4, 4], [64]], {"stride": 2, "padding": 1}),
    ("conv_transpose3d", [[2, 64, 8, 16, 16], [64, 32, 2, 2, 2], [32]], {"stride": 2}),
    ("group_norm", [[8, 128, 32, 32], [128], [128]], {"groups": 32}),
    ("group_norm", [[8, 128, 32, 32], [128], [128]], {"groups": 32, "channels_last": True}),
    ("instance_norm", [[4, 64, 64, 64], [64], [64]], {}),
    ("rms_norm", [[4, 512, 768], [768]], {}),
    ("attention", [[1, 16, 1024, 64], [1, 4, 1024, 64], [1, 4, 1024, 64]], {"causal": True}),
    ("attention", [[8, 12, 128, 64]] * 3, {"dropout": 0.1}),
    ("attention", [[2, 12, 512, 64]] * 3, {"keys": 400}),
    ("attention", [[1, 8, 1024, 64]] * 3, {"causal": True, "offsets": [0, 100, 400, 450, 1024]}),
    ("topk", [[64, 50257]], {"k": 50}),
    ("topk", [[8192, 64]], {"k": 2}),
    ("sort", [[256, 1024]], {}),
]


def attend(x: list[torch.Tensor], options: Options) -> torch.Tensor:
    """PyTorch's fastest way with packed sequences on the CPU is one call for each."""
    if offsets := options.get("offsets"):
        lengths = [end - start for start, end in itertools.pairwise(offsets)]
        sequences = zip(*(whole.split(lengths, -2) for whole in x), strict=True)
        return torch.cat([attend(list(parts), options | {"offsets": None}) for parts in sequences], -2)
    mask = (torch.arange(x[1].size(-2)) < options["keys"])[None] if "keys" in options else None
    return functional.scaled_dot_product_attention(
        *x, mask, options.get("dropout", 0), options.get("causal", False), enable_gqa=x[0].size(1) != x[1].size(1)
    )


def run_in_pytorch(op: str, x: list[torch.Tensor], options: Options) -> torch.Tensor:
    if op.startswith("conv"):
        return getattr(functional, op)(*x, **options)
    return {
        "group_norm": lambda: functional.group_norm(x[0], options["groups"], *x[1:]),
        "instance_norm": lambda: functional.instance_norm(x[0], weight=x[1], bias=x[2]),
        "rms_norm": lambda: functional.rms_norm(x[0], x[1].shape, x[1]),
        "attention": lambda: attend(x, options),
        "topk": lambda: x[0].topk(options["k"]).values,
        "sort": lambda: x[0].sort().values,
    }[op]()


def compare(ours: subprocess.Popen[str], op: str, shapes: list[list[int]], options: Options, rounds: int) -> str:
    assert ours.stdin
    assert ours.stdout
    inputs = [torch.randn(shape) for shape in shapes]
    if options.get("channels_last"):
        inputs[0] = inputs[0].contiguous(memory_format=torch.channels_last)
    inputs = [x.requires_grad_() for x in inputs]
    seed = torch.ones_like(run_in_pytorch(op, inputs, options))
    our_times, their_times = [], []
    for _ in range(2 + rounds):  # The first two warm up.
        print(json.dumps({"op": op, "shapes": shapes, "options": options}), file=ours.stdin, flush=True)
        our_times.append(float(ours.stdout.readline()))
        start = time.process_time()
        torch.autograd.grad(run_in_pytorch(op, inputs, options), inputs, seed)
        their_times.append(time.process_time() - start)
    described = [" by ".join(map(str, shapes[: 2 if op.startswith(("conv", "att")) else 1]))]
    described += [name if value is True else f"{name} {value}" for name, value in options.items()]
    milliseconds = rounded(1000 * statistics.median(our_times[2:]))
    return f"| `{op}` | {', '.join(described)} | {milliseconds} | {Ratio.of_rounds(their_times[2:], our_times[2:])} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ops", nargs="*", help="all by default")
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--program", type=Path, default=ROOT / "build/tests/bin/time_ops")
    args = parser.parse_args()
    torch.set_num_threads(1)
    print("| Op | Inputs | Ours, ms | PyTorch over ours |\n|---|---|---|---|")
    with subprocess.Popen([args.program], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as ours:
        for op, shapes, options in CASES:
            if op in args.ops or not args.ops:
                print(compare(ours, op, shapes, options, args.rounds), flush=True)


if __name__ == "__main__":
    main()
