#!/usr/bin/env python3
"""train-gpt gives the loss of transformers on the published distilgpt2, fine-tunes it, and saves what it loads."""

import tempfile

import torch
from huggingface_hub import snapshot_download
from our_programs import train
from transformers import AutoModelForCausalLM, AutoTokenizer

CONTEXT, WINDOWS = 32, 4


def loss_in_transformers(folder, ids):
    model, problems = AutoModelForCausalLM.from_pretrained(folder, output_loading_info=True)
    assert not problems["missing_keys"], problems
    windows = ids[len(ids) * 9 // 10 :].unfold(0, CONTEXT + 1, CONTEXT)[:WINDOWS]
    with torch.no_grad():
        return model.eval()(windows, labels=windows).loss.item()


published = snapshot_download(
    "distilbert/distilgpt2", allow_patterns=["config.json", "model.safetensors", "tokenizer*.json"]
)
with open("docs/architecture.md") as text:
    token_ids = torch.tensor(AutoTokenizer.from_pretrained(published)(text.read())["input_ids"] * 3)

with tempfile.TemporaryDirectory() as scratch:
    token_ids.numpy().astype("<u2").tofile(f"{scratch}/ids")
    flags = [
        "--tokens",
        f"{scratch}/ids",
        "--context",
        CONTEXT,
        "--held-out-windows",
        WINDOWS,
        "--batch",
        4,
        "--init",
        published,
    ]
    before = train(2, "train-gpt", *flags, "--steps", 0)["metrics"]["loss"]
    tuned = train(2, "train-gpt", *flags, "--steps", 6, "--lr", 1e-4, "--save", f"{scratch}/tuned/")
    for label, ours, folder in (
        ("published", before, published),
        ("fine-tuned", tuned["metrics"]["loss"], f"{scratch}/tuned"),
    ):
        theirs = loss_in_transformers(folder, token_ids)
        print(f"{label}: loss {ours:.5f}, and {theirs:.5f} in transformers")
        assert abs(ours - theirs) < 1e-3
    assert tuned["metrics"]["loss"] < before
    assert len(set(tuned["weights_digest"])) == 1
