"""Under torchrun, times the steps of a click model on TorchRec's sharded tables, and writes their median as JSON.

Each field has a table of a million rows on one rank, which FBGEMM's fused kernel updates during backward. That is the
only sharding that the kernel has on a CPU. The batches are in memory beforehand.
"""

import json
import statistics
import sys
import time
from pathlib import Path

import numpy as np
import torch
import torchrec
from click_logs import FIELDS, IDS, NUMBERS, draw
from torch import distributed, nn
from torch.distributed.optim import _apply_optimizer_in_backward
from torchrec.distributed import DistributedModelParallel, planner
from torchrec.distributed.embeddingbag import EmbeddingBagCollectionSharder

WIDTH, BATCH, WARM_UP, STEPS = 16, 4096, 10, 60
NAMES = [f"field{i}" for i in range(FIELDS)]


class Network(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        configs = [torchrec.EmbeddingBagConfig(IDS, WIDTH, name, feature_names=[name]) for name in NAMES]
        self.tables = torchrec.EmbeddingBagCollection(configs, device=torch.device("meta"))
        sizes = [FIELDS * WIDTH + NUMBERS, 256, 128]
        hidden = [part for pair in zip(sizes, sizes[1:], strict=False) for part in (nn.Linear(*pair), nn.ReLU())]
        self.dense = nn.Sequential(*hidden, nn.Linear(sizes[-1], 1), nn.Flatten(0))

    def forward(self, numbers: torch.Tensor, ids: torchrec.KeyedJaggedTensor) -> torch.Tensor:
        return self.dense(torch.hstack([self.tables(ids).values(), numbers]))


def sharded(network: Network, own_batch: int) -> nn.Module:
    _apply_optimizer_in_backward(torch.optim.Adagrad, network.tables.parameters(), {"lr": 0.05})
    by_table = {name: planner.ParameterConstraints(["table_wise"], ["fused"]) for name in NAMES}
    topology = planner.Topology(distributed.get_world_size(), "cpu")
    choice = planner.EmbeddingShardingPlanner(topology, own_batch, constraints=by_table)
    plan = choice.collective_plan(network, [EmbeddingBagCollectionSharder()], distributed.group.WORLD)
    return DistributedModelParallel(network, device=torch.device("cpu"), plan=plan)


def main() -> None:
    distributed.init_process_group("gloo")
    own_batch = BATCH // distributed.get_world_size()
    samples = draw((WARM_UP + STEPS) * own_batch, np.random.default_rng(distributed.get_rank()))
    network = Network()
    model = sharded(network, own_batch)
    optimizer = torch.optim.Adagrad(network.dense.parameters(), 0.05)
    lengths = torch.ones(own_batch * FIELDS, dtype=torch.int32)
    times = []
    for labels, numbers, ids in zip(*(torch.from_numpy(each).split(own_batch) for each in samples), strict=True):
        inputs = numbers.float(), torchrec.KeyedJaggedTensor(NAMES, ids.T.flatten(), lengths=lengths)
        start = time.perf_counter()
        optimizer.zero_grad()
        nn.functional.binary_cross_entropy_with_logits(model(*inputs), labels.float()).backward()
        optimizer.step()
        times.append(time.perf_counter() - start)
    if distributed.get_rank() == 0:
        Path(sys.argv[1]).write_text(json.dumps({"step_ms_median": 1e3 * statistics.median(times[WARM_UP:])}))
    distributed.destroy_process_group()


if __name__ == "__main__":
    main()
