#!/usr/bin/env python3
"""The examples of training methods give the weights of PyTorch's single process, on 1, 2 and 3 ranks and after a
resume. The optimizers that are written in ops follow PyTorch's and timm's."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import timm.optim
import torch
from our_programs import BIN
from safetensors.torch import load_file, save_file
from torch import nn
from torch.nn import functional

EPOCHS = 3


def batches(data):
    for _ in range(EPOCHS):
        for first in range(0, len(data["x"]), 64):
            yield {name: values[first : first + 64] for name, values in data.items()}


def step(optimizers, loss, clipped=None):
    for optimizer in optimizers:
        optimizer.zero_grad()
    loss.backward()
    if clipped:
        nn.utils.clip_grad_norm_(clipped.parameters(), 0.5)
    for optimizer in optimizers:
        optimizer.step()


def gan():
    generator = nn.Sequential(nn.Linear(4, 32, bias=False), nn.BatchNorm1d(32), nn.Tanh(), nn.Linear(32, 2))
    critic = nn.Sequential(
        nn.Linear(2, 32), nn.SiLU(), nn.Linear(32, 32, bias=False), nn.BatchNorm1d(32), nn.SiLU(), nn.Linear(32, 1)
    )
    forger, judge = (torch.optim.Adam(model.parameters(), 2e-3, (0.5, 0.999)) for model in (generator, critic))

    def train(batch):
        real = functional.softplus(-critic(batch["on_circle"])).mean()
        step([judge], real + functional.softplus(critic(generator(batch["noise"]))).mean())
        step([forger], functional.softplus(-critic(generator(batch["noise"]))).mean())

    return nn.ModuleDict({"generator": generator, "critic": critic}), train


def contrastive():
    encoder = nn.Sequential(nn.Linear(2, 32), nn.GELU(), nn.Linear(32, 8))
    optimizer = torch.optim.AdamW(encoder.parameters(), 0.01)

    def train(batch):
        queries, keys = (functional.normalize(encoder(batch[name])) for name in ("x", "shaken_x"))
        step([optimizer], functional.cross_entropy(queries @ keys.T / 0.1, torch.arange(len(keys))))

    return encoder, train


def two_optimizers():
    net = nn.ModuleDict({"words": nn.Embedding(50, 16), "tags": nn.Linear(16, 5), "topic": nn.Linear(16, 2)})
    for_table = torch.optim.Adagrad(net.words.parameters(), 0.1, eps=1e-6)
    for_rest = torch.optim.AdamW([*net.tags.parameters(), *net.topic.parameters()], 0.02)

    def train(batch):
        vectors = net.words(batch["words"])
        tags = functional.cross_entropy(net.tags(vectors).flatten(0, 1), batch["tags"].flatten(), ignore_index=-1)
        topic = functional.cross_entropy(net.topic(vectors.mean(1)), batch["topic"])
        step([for_table, for_rest], tags + 0.5 * topic, clipped=net)

    return net, train


def own_optimizer():
    net = nn.Sequential(nn.Linear(2, 64), nn.Tanh(), nn.Linear(64, 2))
    optimizer = torch.optim.Adamax(net.parameters(), 0.02, weight_decay=1e-4)
    return net, lambda batch: step([optimizer], functional.mse_loss(net(batch["x"]), batch["on_circle"]))


def pinn():
    u = nn.Sequential(nn.Linear(2, 32), nn.Tanh(), nn.Linear(32, 32), nn.Tanh(), nn.Linear(32, 1))
    optimizer = torch.optim.Adam(u.parameters(), 0.01)

    def wave(points):
        return torch.sin(2 * points[:, 0]) * torch.cos(points[:, 1])

    def train(batch):
        inside, edge = batch["in_disc"], batch["on_circle"]
        hessians = torch.vmap(torch.func.hessian(lambda point: u(point)[0]))(inside)
        equation = functional.mse_loss(hessians[:, 0, 0] + hessians[:, 1, 1], -5 * wave(inside))
        step([optimizer], equation + 10 * functional.mse_loss(u(edge)[:, 0], wave(edge)))

    return u, train


def unet():
    def block(inputs, outputs, stride=1):
        return nn.Sequential(nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.GroupNorm(2, outputs), nn.SiLU())

    net = nn.ModuleDict(
        {
            "down1": block(1, 8),
            "down2": block(8, 16, 2),
            "bottom": block(16, 32, 2),
            "enlarge": nn.ConvTranspose2d(32, 16, 2, 2),
            "up2": block(32, 16),
            "up1": block(24, 8),
            "head": nn.Conv2d(8, 3, 1),
        }
    )
    optimizer = torch.optim.AdamW(net.parameters(), 0.01, eps=1e-5)
    weights = torch.tensor([0.5, 2, 2])

    def train(batch):
        full = net.down1(batch["picture"])
        half = net.down2(full)
        x = net.up2(torch.cat([net.enlarge(net.bottom(half)), half], 1))
        x = functional.interpolate(x, full.shape[2:], mode="bilinear")
        logits = net.head(net.up1(torch.cat([x, full], 1)))
        step([optimizer], functional.cross_entropy(logits, batch["shapes"], weights, label_smoothing=0.1))

    return net, train


def check_example(method, folder):
    name = method.__name__.replace("_", "-")

    def weights_after(*runs):
        shutil.rmtree(folder / name, ignore_errors=True)
        for ranks, epochs in runs:
            command = [BIN / "paddle-launch", "--gpus", "cpu", "--nproc", ranks, BIN / f"example-{name}", epochs]
            subprocess.run(list(map(str, command)), cwd=folder, check=True, stdout=subprocess.DEVNULL)
        return load_file(folder / f"{name}.safetensors")

    model, train = method()
    start = weights_after((1, 0))
    model.load_state_dict(model.state_dict() | start)
    for batch in batches(load_file(folder / "samples.safetensors")):
        train(batch)

    def gap(weights):
        return max((tensor - model.state_dict()[key]).abs().max().item() for key, tensor in weights.items())

    runs = [[(1, EPOCHS)], [(2, EPOCHS)], [(3, EPOCHS)], [(3, 1), (2, 2), (1, EPOCHS)]]
    gaps = [gap(weights_after(*run)) for run in runs]
    print(
        f"{name}: weights move by {gap(start):.1e}, and on 1, 2, 3 ranks and resumed end within",
        *map("{:.1e}".format, gaps),
    )
    assert max(gaps) < 1e-4
    assert gap(start) > 1e-2


def check_rules(folder):
    """PyTorch's Muon rounds to bfloat16, so it agrees to a few percent of the change only."""
    peers = {
        "rmsprop": lambda p: torch.optim.RMSprop(p, 0.01, weight_decay=0.1),
        "rmsprop-centered": lambda p: torch.optim.RMSprop(p, 0.01, momentum=0.9, centered=True),
        "lion": lambda p: timm.optim.Lion(p, 0.01, weight_decay=0.1),
        "lamb": lambda p: timm.optim.Lamb(p, 0.01, weight_decay=0.1, max_grad_norm=None),
        "lars": lambda p: timm.optim.Lars(p, 1, momentum=0.9, weight_decay=0.1),
        "muon": lambda p: torch.optim.Muon(p, 0.01),
    }
    torch.manual_seed(0)
    for shape in [(24, 10), (10, 24)]:
        start, gradients = torch.randn(shape), torch.randn(8, *shape)
        save_file({"weight": start, "gradients": gradients}, folder / "in")
        subprocess.run([BIN.parent / "tests/bin/run_rules", folder / "in", folder / "out"], check=True)
        ours = load_file(folder / "out")
        for name, make in peers.items():
            weight = start.clone().requires_grad_()
            optimizer = make([weight])
            for gradient in gradients:
                weight.grad = gradient.clone()
                optimizer.step()
            gap = ((ours[name] - weight).norm() / (weight - start).norm()).item()
            print(f"{name} on {shape}: 8 steps differ by {gap:.1e} of the change")
            assert gap < (0.03 if name == "muon" else 1e-4)


with tempfile.TemporaryDirectory() as scratch:
    subprocess.run([BIN / "example-make-data"], cwd=scratch, check=True)
    for example in (gan, contrastive, two_optimizers, own_optimizer, pinn, unet):
        check_example(example, Path(scratch))
    check_rules(Path(scratch))
