#!/usr/bin/env python3
"""Each architecture gives the logits and gradients of transformers on a tiny random model, and each language model
generates its tokens. Our sequences are packed, and theirs run one at a time."""

import subprocess
import tempfile

import numpy as np
import torch
import transformers
from our_programs import train
from safetensors.torch import load_file, save_file

VOCABULARY, LENGTHS = 1100, [9, 1, 14, 5] + [30] * 12  # Enough of both for the loss to take several blocks.
DECODER = {
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 64,
}
ENCODER = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2, "num_attention_heads": 4}
SCALED = {"rope_theta": 100.0, "factor": 4.0}
LANGUAGE_MODELS = [
    ("gpt2", {"n_embd": 32, "n_layer": 2, "n_head": 4, "n_positions": 64}),
    ("llama", DECODER),
    ("llama", DECODER | {"tie_word_embeddings": True, "attention_bias": True, "mlp_bias": True, "head_dim": 16}),
    ("llama", DECODER | {"rope_parameters": SCALED | {"rope_type": "linear"}, "hidden_act": "gelu"}),
    ("llama", DECODER | {"rope_parameters": SCALED | {"rope_type": "dynamic"}}),
    ("llama", DECODER | {"rope_parameters": SCALED | {"rope_type": "yarn", "original_max_position_embeddings": 16}}),
    (
        "llama",
        DECODER
        | {
            "rope_parameters": SCALED
            | {
                "rope_type": "llama3",
                "low_freq_factor": 1.0,
                "high_freq_factor": 4.0,
                "original_max_position_embeddings": 32,
            }
        },
    ),
    ("mistral", DECODER | {"sliding_window": 6}),
    ("mistral", DECODER | {"sliding_window": None}),
    ("qwen2", DECODER),
    ("qwen2", DECODER | {"use_sliding_window": True, "sliding_window": 5, "max_window_layers": 1}),
]
ENCODERS = [
    ("bert", ENCODER),
    ("bert", ENCODER | {"hidden_act": "gelu_new", "tie_word_embeddings": False}),
    ("roberta", ENCODER | {"type_vocab_size": 1}),
    ("xlm-roberta", ENCODER | {"type_vocab_size": 1, "hidden_act": "relu"}),
    ("distilbert", {"dim": 32, "hidden_dim": 48, "n_layers": 2, "n_heads": 4}),
    ("ernie", ENCODER | {"hidden_act": "relu"}),
    ("ernie", ENCODER | {"use_task_id": True, "type_vocab_size": 4}),
]
CLASSES = {
    "language": transformers.AutoModelForCausalLM,
    "mlm": transformers.AutoModelForMaskedLM,
    "classify": transformers.AutoModelForSequenceClassification,
}


def random_model(task, kind, options, folder):
    """It is saved in shards."""
    tokens = {"bos_token_id": 0, "eos_token_id": 2}
    config = transformers.AutoConfig.for_model(kind, vocab_size=VOCABULARY, num_labels=3, **tokens, **options)
    model = CLASSES[task].from_config(config).eval()
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.add_(0.2 * torch.randn_like(parameter))
    model.save_pretrained(folder, max_shard_size="100KB")
    return model


def compare_gradients(task, model, folder):
    ids = torch.randint(3, VOCABULARY, (sum(LENGTHS),))
    types = torch.randint(0, min(getattr(model.config, "type_vocab_size", 1), 2), ids.shape)
    labels = torch.randint(0, 3, (len(LENGTHS),))
    if task != "classify":
        labels = torch.randint(0, VOCABULARY, ids.shape).masked_fill(torch.rand(ids.shape) < 0.2, -100)
    logits = []
    for own_ids, own_types in zip(ids.split(LENGTHS), types.split(LENGTHS), strict=True):
        inputs = {"token_type_ids": own_types[None]} if types.any() else {}
        logits.append(model(own_ids[None], **inputs).logits.flatten(0, -2))
    logits = torch.cat(logits)
    torch.nn.functional.cross_entropy(logits, labels).backward()
    parameters = dict(model.named_parameters(remove_duplicate=False))

    offsets = torch.tensor([0, *LENGTHS]).cumsum(0)
    save_file({"ids": ids, "types": types, "labels": labels, "offsets": offsets}, f"{folder}/inputs")
    subprocess.run(
        ["build/tests/bin/run_text_model", folder, task, f"{folder}/inputs", f"{folder}/outputs"], check=True
    )
    ours = load_file(f"{folder}/outputs")
    theirs = {name: parameters[name].grad for name in ours.keys() - {"logits"}}
    assert len(theirs) == sum(parameter.grad is not None for parameter in model.parameters())
    theirs["logits"] = logits.detach()
    # The gradient of the keys' bias is zero but for rounding, hence the floor.
    return max(
        ((ours[name] - value).abs().max() / value.abs().max().clamp(min=1e-3)).item() for name, value in theirs.items()
    )


def compare_generation(model, folder):
    np.arange(400, dtype="<u2").tofile(f"{folder}/ids")
    flags = ["--init", folder, "--tokens", f"{folder}/ids", "--steps", 0, "--prompt", "7 8 9", "--sample", 16]
    # With many end tokens, beams finish at different lengths.
    for beams, penalty, end_tokens in (
        (1, 1.0, [2]),
        (4, 1.0, [2]),
        (3, 2.0, range(0, VOCABULARY, 9)),
        (4, 0.0, range(99)),
    ):
        settings = transformers.GenerationConfig(
            eos_token_id=list(end_tokens), pad_token_id=1, repetition_penalty=1 + penalty / 4
        )
        settings.save_pretrained(folder)
        search = ["--temperature", 0, "--beams", beams, "--length-penalty", penalty]
        ours = train(1, "train-gpt", *flags, "--context", 32, *search)["sample_ids"]
        settings.update(max_new_tokens=16, num_beams=beams, length_penalty=penalty)
        theirs = model.generate(torch.tensor([[7, 8, 9]]), generation_config=settings)
        assert ours == theirs[0, 3:].tolist(), (beams, ours, theirs)


transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()
torch.manual_seed(0)
for task, models in ("language", LANGUAGE_MODELS), ("classify", ENCODERS), ("mlm", ENCODERS):
    for kind, options in models:
        with tempfile.TemporaryDirectory() as folder:
            model = random_model(task, kind, options, folder)
            error = compare_gradients(task, model, folder)
            special = {key: value for key, value in options.items() if key not in DECODER}
            print(f"{task} {kind} {special}: largest relative difference {error:.1e}")
            assert error < 1e-4
            if task == "language":
                compare_generation(model, folder)
