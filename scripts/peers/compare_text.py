"""Times train-gpt and train-bert in turn with transformers, and fails if their losses or tokens differ.

Usage: $(scripts/peers/python) scripts/peers/compare_text.py TEXT [SENTENCES.tsv] [--rounds N]
The TSV file has a header, and then a sentence and a label of 0 or 1 on each line, as SST-2 has.
"""

import argparse
import statistics
from pathlib import Path
from typing import Any

from hub import DISTILGPT2, MINILM, SMOLLM2, download
from runs import ROOT, Ratio, launch, report_of, torchrun

CAUSAL = "--context 128 --batch 4 --no-shuffle --lr 5e-5 --schedule constant --clip-norm 0 --held-out-windows 1"
PROMPT = "The history of the printing press began"


def compare(name: str, rounds: int, time: str, ours: list[str], theirs: list[str]) -> tuple[Any, Any]:
    """Returns the two reports of the first round."""
    pairs = [(report_of([*ours, "--device", "cpu", "--report"], 1), report_of(theirs, 1)) for _ in range(rounds)]
    our_ms, their_ms = ([pair[side][time] for pair in pairs] for side in (0, 1))
    medians = f"{statistics.median(our_ms):.0f} ms, theirs {statistics.median(their_ms):.0f}"
    print(f"{name}: {medians}; {Ratio.of_rounds(their_ms, our_ms)} times as fast", flush=True)
    return pairs[0]


def compare_language_model(name: str, text: Path, rounds: int) -> None:
    folder = download(name)
    program = [*launch(ROOT / "build/bin", 2, "train-gpt"), "--init", folder, "--data", str(text), *CAUSAL.split()]
    program += ["--steps", "8"]
    peer = [*torchrun(2, "torch_text.py"), "causal", folder, str(text)]
    ours, theirs = compare(f"{name}, a step", rounds, "step_ms_median", program, peer)
    gap = max(abs(our - their) for our, their in zip(ours["losses"], theirs["losses"], strict=True))
    print(f"  the losses differ by at most {gap:.1e}")
    assert gap < 1e-3
    for beams in "1", "4":
        program = [str(ROOT / "build/bin/train-gpt"), "--init", folder, "--prompt", PROMPT, "--beams", beams]
        program += ["--sample", "64", "--temperature", "0", "--threads", "1"]
        peer = [*torchrun(1, "torch_text.py"), "generate", folder, PROMPT, "--steps", "64", "--beams", beams]
        ours, theirs = compare(f"{name}, generating with {beams} beam(s)", rounds, "sample_ms", program, peer)
        assert ours["sample_ids"] == theirs["sample_ids"], (ours["sample_ids"], theirs["sample_ids"])
        print(f"  the same {len(ours['sample_ids'])} tokens")


def compare_classifier(table: Path, rounds: int) -> None:
    folder = download(MINILM)
    program = [*launch(ROOT / "build/bin", 2, "train-bert"), "--init", folder, "--data", str(table)]
    program += ["--max-tokens", "64", "--no-shuffle", "--steps", "40"]
    peer = [*torchrun(2, "torch_text.py"), "classify", folder, str(table), "--steps", "40"]
    compare(f"{MINILM}, a step", rounds, "step_ms_median", program, peer)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path)
    parser.add_argument("sentences", type=Path, nargs="?")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    for name in DISTILGPT2, SMOLLM2:
        compare_language_model(name, options.text.resolve(), options.rounds)
    if options.sentences:
        compare_classifier(options.sentences.resolve(), options.rounds)


if __name__ == "__main__":
    main()
