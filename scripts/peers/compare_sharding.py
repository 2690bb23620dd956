"""Measures sharded parameters and LoRA: their losses and memory, and a step's time beside PyTorch's FSDP2.

Usage: $(scripts/peers/python) scripts/peers/compare_sharding.py TEXT [speed] [memory] [large] [cards] [--rounds N]
`large` needs 20 GiB of memory and as much in the temporary folder. `cards` runs on the tests' simulated cards.
"""

import argparse
import json
import os
import re
import shutil
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import torch
import transformers
from compare_text import CAUSAL
from hub import SMOLLM2, download
from runs import ROOT, Ratio, launch, peak_mib_of_job, report_of, torchrun

SHARDED = "--shard-parameters"
DEEP_GPT = "--batch 8 --context 4 --depth 24 --width 128 --steps 2 --held-out-windows 1"


def train_gpt(ranks: int, model: Path | str, text: Path, *flags: Any) -> list[str]:
    job = ["--init", model, "--data", text, "--device", "cpu", *CAUSAL.split(), *flags]
    return [*launch(ROOT / "build/bin", ranks, "train-gpt"), *map(str, job)]


def largest_gap(ours: list[float], theirs: list[float]) -> float:
    gap = max(abs(our - their) for our, their in zip(ours, theirs, strict=True))
    assert gap < 1e-3, (ours, theirs)
    return gap


def speed(text: Path, rounds: int) -> None:
    model = download(SMOLLM2)
    commands = {
        "sharded": train_gpt(2, model, text, "--steps", 12, SHARDED, "--report"),
        "unsharded": train_gpt(2, model, text, "--steps", 12, "--report"),
        "FSDP2": [*torchrun(2, "torch_text.py"), "sharded", model, str(text), "--steps", "6"],
    }
    reports = [{name: report_of(command, 1) for name, command in commands.items()} for _ in range(rounds)]
    times = {name: [report[name]["step_ms_median"] for report in reports] for name in commands}
    for name, own in times.items():
        losses = reports[0][name]["losses"]
        gap = largest_gap(losses, reports[0]["sharded"]["losses"][: len(losses)])
        ratio = Ratio.of_rounds(own, times["sharded"])
        print(f"{name}: {statistics.median(own):.0f} ms a step, {ratio} of sharded; its losses are within {gap:.0e}")


def watched(command: list[str]) -> tuple[float, Any]:
    """The job's peak memory, and its report."""
    with tempfile.TemporaryDirectory() as folder:
        peak = peak_mib_of_job([command[0], "--log_dir", folder, *command[1:], "--report", f"{folder}/report"])
        return peak, json.loads(Path(folder, "report").read_text())


def memory(text: Path, _rounds: int) -> None:
    model = download(SMOLLM2)
    expected = None
    for ranks, flags in (4, []), (4, [SHARDED]), (2, [SHARDED]), (2, ["--lora", "8"]), (2, ["--lora", "8", SHARDED]):
        peak, report = watched(train_gpt(ranks, model, text, "--steps", 5, *flags))
        expected = report["losses"] if SHARDED not in flags else expected
        gap = largest_gap(report["losses"], expected or [])
        print(f"{ranks} ranks {' '.join(flags)}: {peak:,.0f} MiB for the job; the unsharded losses within {gap:.0e}")


def make_large_llama(folder: Path) -> None:
    small = Path(download(SMOLLM2))
    config = transformers.AutoConfig.from_pretrained(small)
    config.update({"hidden_size": 2048, "intermediate_size": 5632, "num_hidden_layers": 16, "head_dim": 64})
    config.update({"num_attention_heads": 32, "num_key_value_heads": 4, "initializer_range": 0.02})
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    model.save_pretrained(folder, max_shard_size="1GB")
    shutil.copy(small / "tokenizer.json", folder)
    print(f"a Llama of {model.num_parameters():,} parameters")


def large(text: Path, _rounds: int) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        make_large_llama(folder / "model")
        start = time.monotonic()
        whole = subprocess.run(
            train_gpt(4, folder / "model", text, "--steps", 3), cwd=folder, capture_output=True, text=True, check=False
        )
        refusal = re.findall("this job does not fit.*", whole.stderr)
        print(f"unsharded: status {whole.returncode} after {time.monotonic() - start:.0f} s: {refusal[-1:]}")
        flags = [
            SHARDED,
            "--checkpoint-dir",
            folder / "checkpoints",
            "--checkpoint-keep",
            1,
            "--save",
            f"{folder}/out/",
        ]
        for ranks, steps in (4, 3), (3, 4):
            peak, report = watched(train_gpt(ranks, folder / "model", text, "--steps", steps, *flags))
            print(f"{ranks} ranks, to step {steps}: {peak / 1024:.1f} GiB for the job; losses {report['losses']}")


def cards(text: Path, _rounds: int) -> None:
    program = [str(ROOT / "build/bin/train-gpt"), "--data", str(text), "--print-plan", SHARDED, "--report", "report"]
    program += DEEP_GPT.split()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "libcuda.so.1").touch()  # It hides a real driver from the launcher.
        simulated = ["env", f"LD_PRELOAD={ROOT}/build/tests/lib/libgpu_doubles.so", f"TMPDIR={folder}"]
        for count in 1, 2, 4, 8:
            visible = {"CUDA_VISIBLE_DEVICES": ",".join(map(str, range(count))), "LD_LIBRARY_PATH": folder}
            command = [str(ROOT / "build/bin/paddle-launch"), *simulated, *program]
            output = subprocess.check_output(command, cwd=folder, env=os.environ | visible, stderr=subprocess.STDOUT)
            counters = json.loads(Path(folder, "report").read_text())["counters"]
            peak = max(rank[f"gpu:{card}/peak_bytes"] for card, rank in enumerate(counters)) / 2**20
            print(f"{count} card(s): {peak:.1f} MiB at the peak.", re.findall("A rank needs.*", output.decode())[0])


def main() -> None:
    parts = {part.__name__: part for part in (speed, memory, large, cards)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path)
    parser.add_argument("parts", nargs="*", help=", ".join(parts))
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    for name in options.parts or parts:
        parts[name](options.text.resolve(), options.rounds)


if __name__ == "__main__":
    main()
