#!/usr/bin/env python3
"""With published models, our programs give the losses and tokens of transformers, and save folders that it loads."""

import csv
import tempfile
from pathlib import Path

import torch
import transformers
from compare_text import compare_language_model
from hub import DISTILGPT2, MINILM, SMOLLM2, download
from our_programs import train

TEXT = Path("docs/architecture.md").resolve()
CONTEXT, WINDOWS = 32, 4


def load(kind, folder):
    model, problems = kind.from_pretrained(folder, output_loading_info=True, dtype=torch.float32)
    assert not problems["missing_keys"], problems
    return model, transformers.AutoTokenizer.from_pretrained(folder)


def check_language_model(name, saved):
    flags = ["--data", TEXT, "--context", CONTEXT, "--held-out-windows", WINDOWS, "--batch", 4]
    before = train(2, "train-gpt", *flags, "--init", download(name), "--steps", 0)["metrics"]["loss"]
    train(2, "train-gpt", *flags, "--init", download(name), "--steps", 6, "--save", saved, "--save-dtype", "bf16")
    after = train(2, "train-gpt", *flags, "--init", saved, "--steps", 0)["metrics"]["loss"]
    model, _ = load(transformers.AutoModelForCausalLM, saved)
    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(saved)  # As in torch_text.py.
    ids = torch.tensor(tokenizer.encode(TEXT.read_text(), add_special_tokens=False))
    windows = ids[len(ids) * 9 // 10 :].unfold(0, CONTEXT + 1, CONTEXT)[:WINDOWS]
    theirs = model(windows, labels=windows).loss.item()
    print(f"{name}: the held-out loss falls from {before:.5f} to {after:.5f}, and is {theirs:.5f} in transformers")
    assert after < before and abs(after - theirs) < 1e-3


def check_classifier(name, saved, scratch):
    lines = [line.strip() for line in TEXT.read_text().splitlines() if len(line) > 20][:24]
    rows = [(line, lines[-1 - i], "table" if "|" in line else "prose") for i, line in enumerate(lines)]
    with open(f"{scratch}/pairs.csv", "w") as file:
        csv.writer(file).writerows([("premise", "hypothesis", "label"), *rows])
    files = ["--data", f"{scratch}/pairs.csv", "--predict", f"{scratch}/pairs.csv", "--output", f"{scratch}/out"]
    train(
        2, "train-bert", "--init", download(name), *files, "--logits", "--max-tokens", 40, "--batch", 8, "--save", saved
    )
    ours = list(csv.reader(Path(scratch, "out").read_text().splitlines()))
    model, tokenizer = load(transformers.AutoModelForSequenceClassification, saved)
    inputs = tokenizer(lines, lines[::-1], padding=True, truncation=True, return_tensors="pt")
    theirs = model(**inputs).logits
    gap = (torch.tensor([[float(cell) for cell in row[3:]] for row in ours]) - theirs).abs().max()
    print(f"{name}: the saved classifier's logits differ by {gap:.1e}")
    assert gap < 1e-4 and [row[0] for row in ours] == [model.config.id2label[i] for i in theirs.argmax(1).tolist()]


def check_masked_model(name, saved, scratch):
    mask = transformers.AutoTokenizer.from_pretrained(download(name)).mask_token
    sentence = f"The capital of France is {mask}."
    Path(scratch, "masks").write_text(sentence)
    files = ["--data", TEXT, "--predict", f"{scratch}/masks", "--output", f"{scratch}/out", "--save", saved]
    train(1, "train-bert", "--init", download(name), "--task", "mlm", *files, "--steps", 2, "--batch", 2)
    token, probability, _ = Path(scratch, "out").read_text().split(",")
    model, tokenizer = load(transformers.AutoModelForMaskedLM, saved)
    ids = tokenizer(sentence, return_tensors="pt").input_ids
    shares = model(ids).logits[ids == tokenizer.mask_token_id].softmax(-1)
    theirs = shares.max().item()
    print(f"{name}: fills in {token} with {probability}, and {theirs:.6f} in transformers")
    assert token == tokenizer.decode(shares.argmax()).strip() and abs(float(probability) - theirs) < 1e-4


transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()
torch.set_grad_enabled(False)
for name in DISTILGPT2, SMOLLM2:
    compare_language_model(name, Path("/usr/share/common-licenses/GPL-3"), rounds=1)
    with tempfile.TemporaryDirectory() as scratch:
        check_language_model(name, f"{scratch}/tuned/")
BASE = ["google-bert/bert-base-uncased", "distilbert/distilbert-base-uncased"]
BASE += ["FacebookAI/roberta-base", "FacebookAI/xlm-roberta-base"]
for name in MINILM, *BASE:
    with tempfile.TemporaryDirectory() as scratch:
        check_classifier(name, f"{scratch}/classifier/", scratch)
        if name in BASE:
            check_masked_model(name, f"{scratch}/masked/", scratch)
