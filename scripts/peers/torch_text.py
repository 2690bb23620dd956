"""What train-gpt and train-bert do, in transformers: with DDP or FSDP2 under torchrun, and generation alone.

Usage: torch_text.py causal|sharded|classify|generate MODEL_FOLDER INPUT [--steps N] [--beams N] REPORT
The input is a text, a TSV file of texts and the labels 0 and 1, or the prompt. Samples come in the file's order.
"""

import argparse
import json
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
import transformers
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

CONTEXT, WINDOWS, TEXTS, MAX_TOKENS = 128, 4, 32, 64
CAUSAL_RATE = 5e-5


def with_ddp(model: Any) -> Any:
    return torch.nn.parallel.DistributedDataParallel(model, gradient_as_bucket_view=True)


def with_fsdp2(model: Any) -> Any:
    """For a Llama, with a group for each block, as PyTorch's tutorial has it."""
    mesh = init_device_mesh("cpu", (dist.get_world_size(),))
    for block in model.model.layers:
        fully_shard(block, mesh=mesh)
    return fully_shard(model, mesh=mesh)


def train(
    model: Any, rate: float, steps: int, batch_of: Callable[[int, slice], Any], wrap: Callable[[Any], Any] = with_ddp
) -> dict[str, Any]:
    """`batch_of` takes the step, and this rank's part of its samples."""
    dist.init_process_group("gloo")
    parallel = wrap(model)
    optimizer = torch.optim.AdamW(model.parameters(), lr=rate, fused=True)
    losses, times = [], []
    for step in range(steps):
        inputs, labels = batch_of(step, slice(dist.get_rank(), None, dist.get_world_size()))
        start = time.perf_counter()
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(parallel(**inputs).logits.flatten(0, -2), labels.flatten())
        loss.backward()
        optimizer.step()
        times.append(time.perf_counter() - start)
        mean = loss.detach() / dist.get_world_size()
        dist.all_reduce(mean)
        losses.append(mean.item())
    return {"losses": losses, "step_ms_median": 1e3 * statistics.median(times[1:])}


def tokenizer_of(folder: str) -> Any:
    # AutoTokenizer of transformers 5 gives SmolLM2 GPT-2's splitter, in place of the one in its tokenizer.json.
    return transformers.PreTrainedTokenizerFast.from_pretrained(folder)


def causal_model(folder: str) -> Any:
    """In evaluation mode, which leaves out dropout."""
    return transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32).eval()


def causal_batches(tokenizer: Any, text: Path) -> tuple[torch.Tensor, ...]:
    ids = torch.tensor(tokenizer.encode(text.read_text(), add_special_tokens=False))
    return ids.unfold(0, CONTEXT + 1, CONTEXT).split(WINDOWS)


def causal(options: argparse.Namespace, tokenizer: Any) -> dict[str, Any]:
    batches = causal_batches(tokenizer, Path(options.input))

    def batch_of(step: int, own: slice) -> Any:
        return {"input_ids": batches[step][own, :-1], "use_cache": False}, batches[step][own, 1:]

    wrap = with_fsdp2 if options.job == "sharded" else with_ddp
    return train(causal_model(options.model), CAUSAL_RATE, options.steps, batch_of, wrap)


def classify(options: argparse.Namespace, tokenizer: Any) -> dict[str, Any]:
    rows = [line.split("\t") for line in Path(options.input).read_text().splitlines()[1:]]

    def batch_of(step: int, own: slice) -> Any:
        texts, labels = zip(*rows[step * TEXTS : (step + 1) * TEXTS][own], strict=True)
        inputs = tokenizer(list(texts), padding=True, truncation=True, max_length=MAX_TOKENS, return_tensors="pt")
        return inputs, torch.tensor([int(label) for label in labels])

    model = transformers.AutoModelForSequenceClassification.from_pretrained(options.model)
    return train(model.train(), 1e-4, options.steps, batch_of)


def generate(options: argparse.Namespace, tokenizer: Any) -> dict[str, Any]:
    model = causal_model(options.model)
    prompt = tokenizer(options.input, return_tensors="pt")
    model.generate(**prompt, max_new_tokens=2)  # The first call also pages the weights in.
    start = time.perf_counter()
    ids = model.generate(**prompt, max_new_tokens=options.steps, num_beams=options.beams, do_sample=False)
    return {"sample_ms": 1e3 * (time.perf_counter() - start), "sample_ids": ids[0, prompt.input_ids.size(1) :].tolist()}


def main() -> None:
    jobs = {"causal": causal, "sharded": causal, "classify": classify, "generate": generate}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=jobs)
    for name in "model", "input", "report":
        parser.add_argument(name)
    parser.add_argument("--steps", type=int, default=8, help="or tokens to generate")
    parser.add_argument("--beams", type=int, default=1)
    options = parser.parse_intermixed_args()
    report = jobs[options.job](options, tokenizer_of(options.model))
    if not dist.is_initialized() or dist.get_rank() == 0:
        Path(options.report).write_text(json.dumps(report))
    if dist.is_initialized():
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
