#!/usr/bin/env python3
"""The image recipes give PyTorch's losses on 1, 2 and 3 ranks, and PyTorch and gensim read what we save."""

import itertools
import tempfile
from pathlib import Path

import torch
from gensim.models import KeyedVectors
from our_programs import train
from safetensors.torch import load_file
from torch_recipes import FASHION_MNIST, RECIPES, image_batches, read_images


def torch_losses(name, weights):
    recipe = RECIPES[name](FASHION_MNIST)
    recipe.model.load_state_dict(load_file(weights))
    optimizer, losses = recipe.optimizer(), []
    for images, labels in itertools.islice(image_batches(shuffle=False), 20):
        optimizer.zero_grad()
        loss = recipe.loss(recipe.model(images), labels)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


def check_losses(name, weights):
    """Rounding parts the cnn's runs for about a third of the seeds, but not at once. A fault parts them for all."""
    gaps_by_ranks = {1: [], 2: [], 3: []}
    for seed in range(5):
        Path(weights).unlink(missing_ok=True)
        train(1, "train-mnist", "--model", name, "--steps", 0, "--seed", seed, "--save", weights)
        losses = torch_losses(name, weights)
        for ranks, gaps in gaps_by_ranks.items():
            report = train(ranks, "train-mnist", "--model", name, "--steps", 20, "--no-shuffle", "--init", weights)
            by_step = [abs(ours - theirs) for ours, theirs in zip(report["losses"], losses, strict=True)]
            assert max(by_step[:3]) < 1e-5
            assert len(set(report["weights_digest"])) == 1
            gaps.append(max(by_step))
    for ranks, gaps in gaps_by_ranks.items():
        print(f"{name} on {ranks} rank(s): 20 losses within", *(f"{gap:.1e}" for gap in gaps), "of PyTorch's, by seed")
        assert sum(gap < 1e-4 for gap in gaps) >= 2


def check_saved_weights(name, weights):
    ours = train(2, "train-mnist", "--model", name, "--steps", 100, "--save", weights)["metrics"]["accuracy"]
    model = RECIPES[name](FASHION_MNIST).model
    model.load_state_dict(load_file(weights))
    images, labels = read_images("t10k")
    with torch.no_grad():
        theirs = (
            (torch.cat([model(part / 255) for part in images.split(250)]).argmax(1) == labels).double().mean().item()
        )
    print(f"{name}: accuracy {ours:.4f}, and {theirs:.4f} in PyTorch")
    assert abs(ours - theirs) < 1.5e-4  # One image may be a tie within rounding.


def check_word_vectors(folder):
    train(2, "train-word2vec", "--steps", 5, "--width", 8, "--vectors", f"{folder}/v", "--save", f"{folder}/w")
    vectors = KeyedVectors.load_word2vec_format(f"{folder}/v")
    assert torch.equal(torch.from_numpy(vectors.vectors), load_file(f"{folder}/w")["centre.weight"])
    print(f"gensim reads {len(vectors)} word vectors exactly")


with tempfile.TemporaryDirectory() as scratch:
    for model_name in ("mlp", "cnn"):
        check_losses(model_name, f"{scratch}/w")
        check_saved_weights(model_name, f"{scratch}/w")
    check_word_vectors(scratch)
