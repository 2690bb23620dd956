"""The project's speed targets, and the table that holds the measured figures against them."""

from dataclasses import dataclass

from runs import Ratio, rounded

# How many times as fast as DDP a step is to be. A transformer may instead reach a share of the matmul limit.
OVER_DDP = {"gpt": 1.65, "distilgpt2": 1.7, "SmolLM2": 1.45, "resnet": 1.7, "lstm": 1.7, "mlp": 4.0}
ENOUGH_OF_LIMIT = dict.fromkeys(("gpt", "distilgpt2", "SmolLM2"), 0.9)
OVER_ONE_PROCESS = 1.2
MEAN_OF_ALLREDUCE = {"allocated": 3.7, "private": 2.8}
WORST_OF_PRIVATE_COPIES = 0.95
WORST_OF_SPARSE = 12.0
DISTILGPT2_MIB = 2400.0


@dataclass
class Result:
    """One row. `figure` is a ratio that must reach `target`, or MiB that must stay within it."""

    work: str
    peer: str
    figure: Ratio | float
    target: float
    share_of_limit: float
    enough_of_limit: float | None = None

    def holds(self) -> bool:
        if not isinstance(self.figure, Ratio):
            return self.figure <= self.target
        is_near_limit = self.enough_of_limit is not None and self.share_of_limit >= self.enough_of_limit
        return self.figure.middle >= self.target or is_near_limit

    def cells(self) -> list[object]:
        target = rounded(self.target) + (
            f", or {self.enough_of_limit:.0%} of the limit" if self.enough_of_limit else ""
        )
        return [
            self.work,
            self.peer,
            self.figure,
            target,
            f"{self.share_of_limit:.0%}",
            "yes" if self.holds() else "no",
        ]
