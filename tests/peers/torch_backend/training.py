"""PyTorch's ways of data-parallel training end with the same weights on our back end as on Gloo."""

import warnings

import paddle_dp.torch
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks, powerSGD_hook
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.optim import ZeroRedundancyOptimizer
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader

warnings.simplefilter("ignore")
dist.init_process_group("paddle_dp")
RANK = dist.get_rank()


class Net(nn.Module):
    def __init__(self, sparse=False, skips=False):
        super().__init__()
        torch.manual_seed(RANK if not skips else 0)
        self.table = nn.Embedding(50, 32, sparse=sparse)
        self.layers = nn.ModuleList(nn.Linear(32, 32) for _ in range(4))
        self.skips = skips

    def forward(self, ids):
        x = self.table(ids)
        for index, layer in enumerate(self.layers):
            if not (self.skips and index == RANK):
                x = layer(x).tanh()
        return x.square().mean()


def train(model, optimizer=None, steps=6, workers=0):
    optimizer = optimizer or torch.optim.SGD(model.parameters(), 0.5)
    ids = torch.randint(50, (steps * 8,), generator=torch.Generator().manual_seed(RANK))
    for batch in DataLoader(ids, 8, num_workers=workers):
        optimizer.zero_grad()
        model(batch).backward()
        optimizer.step()
    return list(model.parameters())


def ddp(group, net=None, bucket_cap_mb=0.004, **options):
    return DistributedDataParallel(net or Net(), process_group=group, bucket_cap_mb=bucket_cap_mb, **options)


def plain_with_forked_workers(group):
    model = ddp(group, gradient_as_bucket_view=True)
    train(model, workers=2)
    return train(model, workers=2)


def sparse_gradients(group):
    return train(ddp(group, Net(sparse=True)))


def unused_parameters(group):
    return train(ddp(group, Net(skips=True), find_unused_parameters=True))


def static_graph(group):
    return train(ddp(group, static_graph=True))


def uneven_inputs(group):
    with (model := ddp(group)).join():
        train(model, steps=3 + 2 * RANK)
    return list(model.parameters())


def float16_hook(group):
    (model := ddp(group)).register_comm_hook(group, default_hooks.fp16_compress_hook)
    return train(model)


def power_sgd_hook(group):
    """Its callbacks call collectives, which Gloo keeps in order only if there is one bucket."""
    state = powerSGD_hook.PowerSGDState(group, start_powerSGD_iter=2)
    (model := ddp(group, bucket_cap_mb=25)).register_comm_hook(state, powerSGD_hook.powerSGD_hook)
    return train(model)


def zero_redundancy(group):
    model = ddp(group)
    optimizer = ZeroRedundancyOptimizer(model.parameters(), torch.optim.Adam, group, lr=0.01)
    weights = train(model, optimizer)
    optimizer.consolidate_state_dict()
    return weights


def sharded(mesh):
    net = Net()
    for module in [*net.layers, net]:
        fully_shard(module, mesh=mesh)
    return net


def fsdp2_and_checkpoints(group):
    mesh = init_device_mesh("cpu", (2,)) if group is None else DeviceMesh.from_group(group, "cpu")
    weights = train(net := sharded(mesh))
    folder = f"checkpoint-{dist.get_backend(group)}"
    dcp.async_save(net.state_dict(), checkpoint_id=folder, process_group=group).result()
    dcp.load((restored := sharded(mesh)).state_dict(), checkpoint_id=folder, process_group=group)
    assert all(torch.equal(a.to_local(), b.to_local()) for a, b in zip(weights, restored.parameters(), strict=True))
    return [weight.full_tensor() for weight in weights]


def check_callbacks_keep_one_order():
    state = powerSGD_hook.PowerSGDState(None, start_powerSGD_iter=2)
    (model := ddp(None)).register_comm_hook(state, powerSGD_hook.powerSGD_hook)
    weights = torch.cat([weight.detach().flatten() for weight in train(model, steps=100)])
    dist.broadcast(first := weights.clone(), 0)
    assert torch.equal(weights, first)


def check_a_failure_reaches_backward():
    model = ddp(group := dist.new_group())
    try:
        model(torch.zeros(1, dtype=torch.int64)).backward() if RANK else dist.barrier(group)
    except RuntimeError as error:
        assert "rank 0 calls barrier" in str(error), error
    else:
        raise AssertionError("no error")


def check_the_groups_own_methods():
    world, size = dist.group.WORLD, dist.get_world_size()
    world.allreduce(value := torch.tensor(RANK), op=dist.ReduceOp.MAX).wait()
    world.reduce(most := torch.tensor(RANK), 0, dist.ReduceOp.MAX).wait()
    world.broadcast(most, root=0).wait()
    world.allgather(parts := [torch.tensor(0) for _ in range(size)], torch.tensor(RANK)).wait()
    assert value == most == parts[-1] == size - 1


def check_a_name_serves_again_with_other_members():
    for members in ([0], [0, 1]):
        dist.destroy_process_group()
        dist.init_process_group("paddle_dp", store=dist.FileStore("store"), rank=RANK, world_size=2)
        dist.new_group(members)
        dist.barrier()


WAYS = [plain_with_forked_workers, sparse_gradients, unused_parameters, static_graph, uneven_inputs, float16_hook]
WAYS += [power_sgd_hook, zero_redundancy]
if torch.__version__ >= "2.8":  # Before, FSDP2 takes no CPU.
    WAYS.append(fsdp2_and_checkpoints)
gloo = dist.new_group(backend="gloo")
for way in WAYS:
    torch.testing.assert_close(way(None), way(gloo), rtol=1e-5, atol=1e-6, msg=lambda text: f"{way.__name__}: {text}")  # noqa: B023
check_callbacks_keep_one_order()
check_a_failure_reaches_backward()
check_the_groups_own_methods()
check_a_name_serves_again_with_other_members()
assert dist.get_backend() == paddle_dp.torch.NAME
print(f"passed: {', '.join(way.__name__ for way in WAYS)}, on PyTorch {torch.__version__}")
