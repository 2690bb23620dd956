#!/usr/bin/env python3
"""Our LoRA gives PEFT's losses from the same start, PEFT loads our adapters, and we load PEFT's."""

import csv
import subprocess
import tempfile
from pathlib import Path

import peft
import torch
import transformers
from compare_text import CAUSAL
from hub import DISTILGPT2, MINILM, SMOLLM2, download
from our_programs import train
from safetensors.torch import load_file, save_file
from torch_text import causal_batches, causal_model, tokenizer_of

TEXT = Path("/usr/share/common-licenses/GPL-3")
STEPS, RATE = 4, 1e-3


def loss_of(model, windows):
    return torch.nn.functional.cross_entropy(model(windows[:, :-1]).logits.flatten(0, 1), windows[:, 1:].flatten())


def our_logits(base, adapter, ids, scratch):
    save_file({"ids": ids[0], "offsets": torch.tensor([0, ids.numel()])}, f"{scratch}/ids")
    subprocess.run(["build/tests/bin/run_text_model", base, adapter, f"{scratch}/ids", f"{scratch}/logits"], check=True)
    return load_file(f"{scratch}/logits")["logits"]


def check_language_model(name, scratch):
    base = download(name)
    batches = causal_batches(tokenizer_of(base), TEXT)
    flags = ["--init", base, "--data", TEXT, *CAUSAL.replace("5e-5", str(RATE)).split(), "--lora", 8]
    train(1, "train-gpt", *flags, "--steps", 0, "--save", f"{scratch}/start")
    ours = train(2, "train-gpt", *flags, "--steps", STEPS, "--save", f"{scratch}/ours")["losses"]

    model = peft.PeftModel.from_pretrained(causal_model(base), f"{scratch}/start", is_trainable=True).eval()
    optimizer = torch.optim.AdamW([weight for weight in model.parameters() if weight.requires_grad], lr=RATE)
    theirs = []
    for windows in batches[:STEPS]:
        optimizer.zero_grad()
        loss = loss_of(model, windows)
        loss.backward()
        optimizer.step()
        theirs.append(loss.item())
    gap = max(abs(our - their) for our, their in zip(ours, theirs, strict=True))
    print(f"{name}: {STEPS} losses differ from PEFT's by {gap:.1e}")
    assert gap < 1e-3

    ids = batches[STEPS][:1, :32].contiguous()
    train(
        1,
        "train-gpt",
        "--init",
        base,
        "--adapter",
        f"{scratch}/ours",
        "--steps",
        0,
        "--merge-lora",
        "--save",
        f"{scratch}/merged/",
    )
    with torch.no_grad():
        logits = our_logits(base, f"{scratch}/ours", ids, scratch)
        loaded = peft.PeftModel.from_pretrained(causal_model(base), f"{scratch}/ours")
        gaps = [
            (other(ids).logits - logits).abs().max()
            for other in (loaded, causal_model(f"{scratch}/merged"), causal_model(base))
        ]
    print(f"{name}: our logits differ by {gaps[0]:.1e} from PEFT's, {gaps[1]:.1e} merged, {gaps[2]:.1e} unadapted")
    assert max(gaps[:2]) < 2e-3 and gaps[2] > 0.1


def check_adapter_of_peft(name, scratch):
    base = download(name)
    options = {"r": 4, "lora_alpha": 3, "use_rslora": True, "init_lora_weights": False, "task_type": "CAUSAL_LM"}
    model = peft.get_peft_model(causal_model(base), peft.LoraConfig(**options)).eval()
    model.save_pretrained(f"{scratch}/theirs")
    ids = causal_batches(tokenizer_of(base), TEXT)[0][:1, :32].contiguous()
    with torch.no_grad():
        gap = (model(ids).logits - our_logits(base, f"{scratch}/theirs", ids, scratch)).abs().max()
    print(f"{name}: with an adapter of PEFT's, the logits differ by {gap:.1e}")
    assert gap < 2e-3


def check_classifier(name, scratch):
    base = download(name)
    lines = [line.strip() for line in TEXT.read_text().splitlines() if len(line) > 20][:24]
    with open(f"{scratch}/rows.csv", "w") as file:
        csv.writer(file).writerows([("text", "label"), *((line, "you" in line) for line in lines)])
    files = [
        "--data",
        f"{scratch}/rows.csv",
        "--predict",
        f"{scratch}/rows.csv",
        "--output",
        f"{scratch}/out",
        "--logits",
    ]
    train(2, "train-bert", "--init", base, *files, "--batch", 8, "--lora", 4, "--save", f"{scratch}/adapter")
    ours = [[float(cell) for cell in row[3:]] for row in csv.reader(Path(scratch, "out").read_text().splitlines())]
    model = transformers.AutoModelForSequenceClassification.from_pretrained(base)
    model = peft.PeftModel.from_pretrained(model, f"{scratch}/adapter").eval()
    with torch.no_grad():
        theirs = model(**transformers.AutoTokenizer.from_pretrained(base)(lines, padding=True, return_tensors="pt"))
    gap = (torch.tensor(ours) - theirs.logits).abs().max()
    print(f"{name}: the classifier's logits differ from PEFT's by {gap:.1e}")
    assert gap < 1e-4


transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()
for check, names in (
    (check_language_model, (DISTILGPT2, SMOLLM2)),
    (check_adapter_of_peft, (DISTILGPT2, SMOLLM2)),
    (check_classifier, (MINILM, "distilbert/distilbert-base-uncased", "FacebookAI/roberta-base")),
):
    for name in names:
        with tempfile.TemporaryDirectory() as scratch:
            check(name, scratch)
