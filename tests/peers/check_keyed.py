"""train-ctr's keyed table and its four networks against plain PyTorch models with a row for each id."""

import json
import tempfile
from functools import partial
from pathlib import Path

import click_logs
import numpy as np
import torch
from our_programs import train
from safetensors import safe_open
from torch.nn import functional
from xxhash import xxh3_64_intdigest

ROWS, BATCH, WIDTH = 3000, 128, 4


def key_of(column, value):
    """As docs/click-logs.md gives it."""
    key = xxh3_64_intdigest(value.encode(), seed=xxh3_64_intdigest(column.lower().encode()))
    return key - (key >> 63 << 64)


def inputs_of(log, ids, card):
    """The model takes its columns in the order of their names."""
    header, *lines = [line.split(",") for line in log.read_text().splitlines()]
    order = sorted(range(len(header)), key=lambda i: header[i].lower())
    row_of = {key: row for row, key in enumerate(ids.tolist())}
    rows = [[row_of[key_of(header[i], line[i])] for i in order if header[i][0] == "C"] for line in lines]
    numbers = np.array([[float(line[i]) for i in order if header[i][0] == "I"] for line in lines])
    assert np.allclose(numbers.mean(0), card["encoding"]["means"]) and len(row_of) == len(np.unique(rows))
    numbers = torch.tensor((numbers - numbers.mean(0)) / numbers.std(0)).float()
    return torch.tensor(rows), numbers, torch.tensor([float(line[0]) for line in lines])


def logits_of(model, weights, rows, numbers):
    def layers(name, x, last_is_linear):
        count = sum(key.startswith(name) for key in weights) // 2
        for i in range(count):
            x = functional.linear(x, weights[f"{name}.{i}.weight"], weights[f"{name}.{i}.bias"])
            x = x if last_is_linear and i == count - 1 else x.relu()
        return x

    found = functional.embedding(rows, weights["table.weight"])
    vectors = found[..., :WIDTH]
    x = first = torch.cat([vectors.flatten(1), numbers], 1)
    if model == "dlrm":
        dense = layers("bottom", numbers, False)
        every = torch.cat([dense[:, None], vectors], 1)
        i, j = torch.tril_indices(every.shape[1], every.shape[1], -1)
        x = torch.cat([dense, (every @ every.mT)[:, i, j]], 1)
    for i in range(2 if model == "dcn-v2" else 0):
        x = first * functional.linear(x, weights[f"cross{i}.weight"], weights[f"cross{i}.bias"]) + x
    logits = layers("mlp", x, True)[:, 0] + found[..., WIDTH:].sum((1, 2))
    return logits + (vectors @ vectors.mT).triu(1).sum((1, 2)) if model == "deepfm" else logits


def pytorch_losses(model, log, start, make_optimizer):
    with safe_open(start, "pt") as file:
        weights = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        inputs = inputs_of(log, weights.pop("table.ids"), json.loads(file.metadata()["click_model"]))
    del weights["table.counts"]
    optimizer = make_optimizer([weight.requires_grad_() for weight in weights.values()])
    losses = []
    for rows, numbers, labels in zip(*(each.split(BATCH) for each in inputs), strict=True):
        loss = functional.binary_cross_entropy_with_logits(logits_of(model, weights, rows, numbers), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return np.array(losses)


with tempfile.TemporaryDirectory() as folder:
    log, start = Path(folder, "log.csv"), Path(folder, "start")
    click_logs.write(log, ROWS, 0)
    for model in ["wide-deep", "deepfm", "dlrm", "dcn-v2"]:
        flags = ["--data", log, "--no-holdout", "--no-shuffle", "--epochs", 1, "--batch", BATCH, "--width", WIDTH]
        flags += ["--model", model, "--hidden", "16,8"]
        train(1, "train-ctr", *flags, "--lr", 0, "--save", start)  # Every id gets its first values, and keeps them.
        for name, optimizer, rate in [
            ("adagrad", partial(torch.optim.Adagrad, eps=0.01 / BATCH), 0.05),
            ("sgd", torch.optim.SGD, 0.2),
        ]:
            expected = pytorch_losses(model, log, start, partial(optimizer, lr=rate))
            for ranks in [1, 2, 3, 8]:
                losses = train(ranks, "train-ctr", *flags, "--optimizer", name, "--lr", rate)["losses"]
                difference = np.abs(losses - expected).max()
                print(f"{model} with {name} on {ranks} rank(s): {len(losses)} losses within {difference:.1e}")
                assert difference < 1e-4
