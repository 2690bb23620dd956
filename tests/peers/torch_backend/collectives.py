"""Every collective of torch.distributed, on our back end and on Gloo, with seeded random shapes, types and strides.
The values are small whole numbers, so that the order of a sum does not matter and the results must be equal."""

import random
import warnings

import paddle_dp.torch
import torch
import torch.distributed as dist
from torch.distributed import ReduceOp

warnings.simplefilter("ignore")
dist.init_process_group("paddle_dp")
OURS, GLOO = dist.group.WORLD, dist.new_group(backend="gloo")
RANK, SIZE = dist.get_rank(), dist.get_world_size()
FLOATS = [torch.float32, torch.float64, torch.float16, torch.bfloat16]
INTEGERS = [torch.int8, torch.uint8, torch.int16, torch.int32, torch.int64]
IS_RECENT = torch.__version__ >= "2.13"
COMPLEX = [torch.complex64] if IS_RECENT else []  # Older Gloos take it in few calls.
GLOO_LACKS = {torch.int16: torch.int32}  # It is given the second type.


class Case:
    """Draws the same on every rank, and for both back ends. Gloo gets contiguous tensors: it ignores some strides."""

    def __init__(self, seed, group):
        self.group, self.draw, self.own = group, random.Random(seed), random.Random(seed * 100 + RANK)
        self.dtype = self.draw.choice([*FLOATS, *INTEGERS, torch.bool, *COMPLEX])
        self.shape = [self.draw.choice([1, 2, 3, 7, 40]) for _ in range(self.draw.randrange(4))]
        self.root, self.is_async = self.draw.randrange(SIZE), self.draw.random() < 0.5
        ops = [ReduceOp.SUM]
        if not self.dtype.is_complex:
            ops += [ReduceOp.MIN, ReduceOp.MAX, ReduceOp.PRODUCT]
        if self.dtype in INTEGERS:
            ops += [ReduceOp.BAND, ReduceOp.BOR, ReduceOp.BXOR]
        self.op = self.draw.choice(ops)
        self.options = {"group": group, "async_op": self.is_async}

    def tensor(self, *rows, shape=None):
        shape = [*rows, *(self.shape if shape is None else shape)]
        generator = torch.Generator().manual_seed(self.own.randrange(1 << 30))
        values = torch.randint(0 if self.dtype in (torch.uint8, torch.bool) else -3, 4, shape, generator=generator)
        values = (values * (1 + 2j) if self.dtype.is_complex else values).to(self.dtype)
        layout = self.own.choice(["contiguous", "transposed", "gaps"])
        if self.group is GLOO:
            return values.to(GLOO_LACKS.get(self.dtype, self.dtype))
        if layout == "transposed" and len(shape) > 1:
            return values.transpose(0, -1).contiguous().transpose(0, -1)
        return torch.stack([values, values], -1)[..., 0] if layout == "gaps" else values

    def tensors(self, count=SIZE):
        return [self.tensor() for _ in range(count)]

    def finish(self, work, *results):
        if self.is_async:
            work.wait()
        return results


def all_reduce(c):
    return c.finish(dist.all_reduce(x := c.tensor(), c.op, **c.options), x)


def all_reduce_coalesced(c):
    return c.finish(dist.all_reduce_coalesced(xs := c.tensors(3), c.op, **c.options), *xs)


def sparse_all_reduce(c):
    dtype = c.dtype if c.dtype in (torch.float64, torch.int32, torch.int64) else torch.float32  # Gloo's sparse types.
    c.dtype, axes, count = dtype, c.draw.choice([1, 2]), c.own.randrange(20)
    indices = torch.tensor([[c.own.randrange(6) for _ in range(count)] for _ in range(axes)], dtype=torch.int64)
    x = torch.sparse_coo_tensor(indices, c.tensor(count), [6] * axes + c.shape)
    c.finish(dist.all_reduce(x, **c.options))
    return x.coalesce().indices(), x.coalesce().values()


def broadcast(c):
    return c.finish(dist.broadcast(x := c.tensor(), c.root, **c.options), x)


def reduce(c):
    c.finish(dist.reduce(x := c.tensor(), c.root, c.op, **c.options))
    return [x] if c.root == RANK else []


def all_gather(c):
    return c.finish(dist.all_gather(xs := c.tensors(), c.tensor(), **c.options), *xs)


def all_gather_coalesced(c):
    lists = [c.tensors(2) for _ in range(SIZE)]
    return c.finish(dist.all_gather_coalesced(lists, c.tensors(2), **c.options), *sum(lists, []))


def all_gather_into_tensor(c):
    return c.finish(dist.all_gather_into_tensor(x := c.tensor(2 * SIZE), c.tensor(2), **c.options), x)


def reduce_scatter_tensor(c):
    if not IS_RECENT:  # An older Gloo sums, whatever the op.
        c.op = ReduceOp.SUM
    return c.finish(dist.reduce_scatter_tensor(x := c.tensor(2), c.tensor(2 * SIZE), c.op, **c.options), x)


def reduce_scatter(c):
    """Gloo lacks it in some releases, so there it is an all-reduce."""
    x, inputs = c.tensor(), c.tensors()
    if c.group is OURS:
        return c.finish(dist.reduce_scatter(x, inputs, c.op, **c.options), x)
    dist.all_reduce(whole := torch.stack(inputs), c.op, group=GLOO)
    return [whole[RANK]]


def gather(c):
    c.dtype = c.dtype.to_real()  # Gloo has no complex one.
    xs = c.tensors() if c.root == RANK else None
    return c.finish(dist.gather(c.tensor(), xs, c.root, **c.options), *(xs or []))


def scatter(c):
    xs = c.tensors() if c.root == RANK else None
    return c.finish(dist.scatter(x := c.tensor(), xs, c.root, **c.options), x)


def all_to_all_single(c):
    table = [[c.draw.randrange(4) for _ in range(SIZE)] for _ in range(SIZE)]
    splits = ([row[RANK] for row in table], table[RANK]) if c.draw.random() < 0.7 else ()
    x, sent = (c.tensor(sum(split)) for split in splits or ([SIZE], [SIZE]))
    return c.finish(dist.all_to_all_single(x, sent, *splits, **c.options), x)


def all_to_all(c):
    """Gloo lacks it in some releases, so there it is the single form."""
    xs, sent = c.tensors(), c.tensors()
    if c.group is OURS:
        return c.finish(dist.all_to_all(xs, sent, **c.options), *xs)
    dist.all_to_all_single(whole := torch.stack(xs), torch.stack(sent), group=GLOO)
    return list(whole)


def send_and_receive(c):
    sent, got, after, before = c.tensors(2), c.tensors(2), (RANK + 1) % SIZE, (RANK - 1) % SIZE
    sends = [dist.isend(tensor, after, c.group, tag) for tag, tensor in enumerate(sent)]
    assert dist.recv(got[1], None, c.group, 1) == before
    dist.irecv(got[0], before, c.group, 0).wait()
    for work in sends:
        work.wait()
    return got


def batch_isend_irecv(c):
    x, sent = c.tensors(2)
    ops = [(dist.irecv, x, (RANK + 1) % SIZE), (dist.isend, sent, (RANK - 1) % SIZE)]
    for work in dist.batch_isend_irecv([dist.P2POp(*op, c.group) for op in ops]):
        work.wait()
    return [x]


def objects(c):
    own = {"rank": RANK, "text": "é" * c.own.randrange(50_000)}
    everyone, gathered, shared, part, sent = [None] * SIZE, [None] * SIZE, [own, own], [None], [own]
    dist.all_gather_object(everyone, own, c.group)
    dist.gather_object(own, gathered if c.root == RANK else None, c.root, c.group)
    dist.broadcast_object_list(shared, c.root, c.group)
    dist.scatter_object_list(part, everyone[::-1], c.root, c.group)
    if RANK < 2:
        (dist.recv_object_list if RANK else dist.send_object_list)(sent, 1 - RANK, c.group)
    c.finish(dist.barrier(**c.options))
    return [torch.tensor(list(repr([everyone, gathered, shared, part, sent]).encode()))]


def raises(kind, text, call):
    try:
        call()
    except kind as error:
        assert text in str(error), error
    else:
        raise AssertionError(f"no {kind.__name__}")


def check_the_rest():
    dist.all_reduce(mean := torch.full([2], RANK + 1.0, requires_grad=True), ReduceOp.AVG)
    assert mean.tolist() == [(SIZE + 1) / 2] * 2
    dist.all_gather(uneven := [torch.empty(rank) for rank in range(SIZE)], torch.ones(RANK))
    assert torch.cat(uneven).eq(1).all()
    with torch.inference_mode():
        dist.all_gather(parts := list(torch.zeros(SIZE, 1).clone()), torch.ones(1), async_op=True).wait()
    assert torch.cat(parts).eq(1).all()

    # A started collective really is in the background: rank 1 comes to it only after rank 0's message.
    if RANK == 1:
        dist.recv(torch.zeros(1), 0)
    work = dist.all_reduce(ones := torch.ones(1), async_op=True)
    future = work.get_future().then(lambda done: done.value()[0] * 2)
    if RANK == 0:
        assert not work.is_completed()
        dist.send(torch.zeros(1), 1)
    assert future.wait().item() == 2 * SIZE == 2 * ones.item()

    sparse = torch.eye(2).to_sparse()
    raises(NotImplementedError, "no broadcast of a torch.sparse_coo", lambda: dist.broadcast(sparse, 0))
    raises(NotImplementedError, "SUM or AVG", lambda: dist.all_reduce(sparse, ReduceOp.MAX))
    raises(NotImplementedError, "PREMUL_SUM", lambda: dist.all_reduce(ones, dist._make_nccl_premul_sum(2.0)))

    members = [0, SIZE - 1]
    pair = dist.new_group(members)
    if RANK in members:
        dist.broadcast(last := torch.tensor(RANK), SIZE - 1, pair)
        assert last.item() == SIZE - 1
        wrong = torch.zeros(1, dtype=torch.int32 if RANK else torch.float32)
        said = f"but rank {SIZE - 1}"
        raises(paddle_dp.CommunicationError, said, lambda: dist.all_reduce(wrong, group=pair))


COLLECTIVES = [all_reduce, all_reduce_coalesced, sparse_all_reduce, broadcast, reduce, all_gather, all_gather_coalesced]
COLLECTIVES += [all_gather_into_tensor, reduce_scatter_tensor, reduce_scatter, gather, scatter, all_to_all_single]
COLLECTIVES += [all_to_all, send_and_receive, batch_isend_irecv, objects]
CASES = 40
for number, collective in enumerate(COLLECTIVES):
    for seed in range(number * CASES, (number + 1) * CASES):
        case = Case(seed, OURS)
        for got, wanted in zip(collective(case), collective(Case(seed, GLOO)), strict=True):
            assert torch.equal(got, wanted.to(got.dtype)), (collective.__name__, seed, case.dtype, case.op, got, wanted)
check_the_rest()
backend = OURS._world.backend
dist.barrier()
dist.destroy_process_group()
print(f"passed: {len(COLLECTIVES) * CASES} cases equal Gloo's, on {backend} and PyTorch {torch.__version__}")
