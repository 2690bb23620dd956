"""One rank of a PyTorch peer that stays alive between rounds, so that it starts and compiles only once.

Usage: torch_rounds.py STORE RECIPE|MODEL_FOLDER [DATA]
Each line of the input, "eager STEPS" or "compiled STEPS", is answered with a line of JSON on the output.
"""

import itertools
import json
import os
import sys
from pathlib import Path

import torch
from torch import Tensor, nn
from torch_recipes import RECIPES, Recipe, next_token_loss
from torch_steps import Training, recipe_named


class Logits(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, ids: Tensor) -> Tensor:
        return self.model(input_ids=ids, use_cache=False).logits


def published_recipe(folder: str, text: Path) -> Recipe:
    import torch_text  # transformers takes seconds to import.

    model = Logits(torch_text.causal_model(folder))
    batches = torch_text.causal_batches(torch_text.tokenizer_of(folder), text)
    return Recipe(
        model,
        lambda: torch.optim.AdamW(model.parameters(), torch_text.CAUSAL_RATE, fused=True),
        ((windows[:, :-1], windows[:, 1:]) for windows in itertools.cycle(batches)),
        next_token_loss,
    )


def main() -> None:
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # What the libraries print must not pass for an answer.
    store, work, *data = sys.argv[1:]
    path = Path(data[0]) if data else None
    recipe = published_recipe(work, path) if work not in RECIPES and path else recipe_named(work, path)
    training = Training(recipe, init_method=f"file://{store}")
    for line in sys.stdin:
        mode, steps = line.split()
        print(json.dumps(training.report_of_steps(int(steps), mode == "compiled")), file=answers, flush=True)


if __name__ == "__main__":
    main()
