"""Times a step of GPT-2 124M, ResNet-50, mlp and clicks on one card, beside PyTorch eager and compiled.

A missed target is printed and is no failure. The status is 77 if torch.compile failed, or did not end in time.
"""

import argparse
import array
import json
import random
import select
import struct
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from workloads import FIELDS, FULL, IDS_OF_A_FIELD, MODELS, NUMBERS, REHEARSAL, Sizes, steps_of

# NVIDIA's figures for dense bfloat16 with float32 sums. The first name that a card's name contains counts.
PEAK_TFLOPS = {"H100 PCIe": 756, "H100 NVL": 835, "H200 NVL": 835, "H100": 989, "H200": 989, "A100": 312, "L40S": 362}
# The times as fast as a form of PyTorch that a model should reach.
TARGETS = {"mlp": ("eager", 3), "gpt2": ("compiled", 1)}


def write_data(folder: Path, sizes: Sizes) -> None:
    rng = random.Random(1)
    tokens = rng.choices(range(sizes.vocabulary), k=30 * sizes.windows * sizes.context)
    (folder / "tokens").write_bytes(array.array("H", tokens).tobytes())
    for part, count in (("train", 20 * sizes.images), ("t10k", sizes.images)):
        images = struct.pack(">HBB3I", 0, 8, 3, count, 28, 28) + rng.randbytes(count * 28 * 28)
        (folder / f"{part}-images-idx3-ubyte").write_bytes(images)
        labels = struct.pack(">HBBI", 0, 8, 1, count) + bytes(i % 10 for i in range(count))
        (folder / f"{part}-labels-idx1-ubyte").write_bytes(labels)
    for part, count in (("train", 8 * sizes.clicks), ("test", sizes.clicks)):
        rows = [["label", *(f"I{i}" for i in range(NUMBERS)), *(f"C{i}" for i in range(FIELDS))]]
        for _ in range(count):
            ids = [f"v{int(IDS_OF_A_FIELD ** rng.random())}" for _ in range(FIELDS)]
            rows.append([str(rng.randrange(2)), *(f"{rng.gauss(0, 1):.4f}" for _ in range(NUMBERS)), *ids])
        (folder / f"{part}.csv").write_text("".join(",".join(row) + "\n" for row in rows))


def our_command(model: str, sizes: Sizes) -> str:
    """The large models take tiny steps, so that random data cannot make them diverge."""
    return {
        "gpt2": f"train-gpt --gpt2 --tokens tokens --vocabulary {sizes.vocabulary} --context {sizes.context} "
        f"--depth {sizes.depth} --width {sizes.width} --heads {sizes.heads} --held-out-windows 1 --lr 1e-5",
        "resnet50": f"train-resnet --model resnet50 --data . --size {sizes.side} --lr 1e-5 --score-every 0",
        "mlp": "train-mnist --data .",
        "clicks": f"train-ctr --data train.csv --test test.csv --table-rows {sizes.table_rows} --width 16 "
        "--hidden 256,128",
    }[model]


def time_ours(model: str, sizes: Sizes, rehearsal: bool, folder: Path) -> float:
    command = f"{our_command(model, sizes)} --batch {sizes.batch(model)} --steps {steps_of(model, rehearsal)}"
    command += (
        f" --amp {'bf16' if MODELS[model][1] else 'off'} --device {'cpu' if rehearsal else 'gpu'} --report report"
    )
    if subprocess.run(command.split(), cwd=folder, check=False).returncode != 0:
        sys.exit(f"{command} failed")
    return float(json.loads((folder / "report").read_text())["step_ms_median"])


class Peer:
    """A process of torch_side.py."""

    def __init__(self, model: str, rehearsal: bool) -> None:
        command = [sys.executable, str(Path(__file__).with_name("torch_side.py")), model, *["--rehearse"][:rehearsal]]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)

    def ask(self, command: str) -> "Peer":
        assert self.process.stdin
        self.process.stdin.write(f"{command}\n".encode())
        return self

    def answer(self, deadline: float) -> Any:
        """None if it has failed or is late. It is then ended, so that it disturbs no other timing."""
        assert self.process.stdout
        has_answered = select.select([self.process.stdout], [], [], max(0, deadline - time.monotonic()))[0]
        if has_answered and (line := self.process.stdout.readline()):
            return json.loads(line)
        self.end()
        return None

    def end(self) -> None:
        self.process.kill()
        self.process.wait()


@dataclass
class Result:
    ms: float
    peer_ms: dict[str, float]
    flops: int
    card: str

    def row(self, model: str) -> str:
        cells = [model, "bf16" if MODELS[model][1] else "fp32", f"{self.ms:.3g}"]
        for form in ("eager", "compiled"):
            cells += [f"{ms:.3g}", f"{ms / self.ms:.2f}"] if (ms := self.peer_ms.get(form)) else ["", ""]
        tflops = self.flops / self.ms / 1e9
        peak = next((peak for name, peak in PEAK_TFLOPS.items() if name in self.card), None)
        cells += [f"{tflops:.3g}", f"{tflops / peak:.0%} of {peak}" if peak and MODELS[model][1] else ""]
        return f"| {' | '.join(cells)} |"

    def verdict(self, form: str, times: float) -> str:
        if form not in self.peer_ms:
            return "not measured"
        ratio = self.peer_ms[form] / self.ms
        return f"{'met' if ratio >= times else 'MISSED'}, at {ratio:.2f}"


def measure(peers: dict[str, Peer], rehearsal: bool, deadline: float) -> dict[str, Result]:
    """Only one process runs while a time is taken. Compiling takes the longest, so all do that together."""
    sizes = REHEARSAL if rehearsal else FULL
    results = {}
    with tempfile.TemporaryDirectory() as folder:
        write_data(Path(folder), sizes)
        for model, peer in peers.items():
            if not peer.ask("warm up").answer(deadline):
                sys.exit(f"PyTorch failed to train {model}")
        for model, peer in peers.items():
            ours = time_ours(model, sizes, rehearsal, Path(folder))
            eager = peer.ask("time").answer(deadline) or sys.exit(f"PyTorch failed to train {model}")
            results[model] = Result(ours, {"eager": eager["ms"]}, eager["flops"], eager["card"])
    for peer in peers.values():
        peer.ask("compile")
    seconds_to_time_them = 10
    for model in [model for model, peer in peers.items() if peer.answer(deadline - seconds_to_time_them)]:
        if compiled := peers[model].ask("time").answer(deadline):
            results[model].peer_ms["compiled"] = compiled["ms"]
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rehearse", action="store_true", help="tiny models on the CPU, which say nothing of speed")
    parser.add_argument("--seconds", type=float, default=3600, help="end within this time")
    args = parser.parse_args()
    deadline = time.monotonic() + args.seconds - 3
    peers = {model: Peer(model, args.rehearse) for model in MODELS}
    try:
        results = measure(peers, args.rehearse, deadline)
    finally:
        for peer in peers.values():
            peer.end()
    print("| Model | Type | Ours, ms | Eager, ms | Times as fast | Compiled, ms | Times as fast | TFLOP/s | Of peak |")
    print("|---" * 9 + "|", *(result.row(model) for model, result in results.items()), sep="\n")
    for model, (form, times) in TARGETS.items():
        print(
            f"note: target for {model}, {times} times as fast as {form} PyTorch: {results[model].verdict(form, times)}"
        )
    if lacking := [model for model, result in results.items() if "compiled" not in result.peer_ms]:
        print(f"as torch.compile failed, or took too long, for {', '.join(lacking)}")
        sys.exit(77)


if __name__ == "__main__":
    main()
