"""torch.distributed's collectives in terms of a Communicator's. The methods have the names that PyTorch calls."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

import paddle_dp
from paddle_dp.torch._sparse import all_reduce_sparse
from paddle_dp.torch._work import Finisher, Work

_OPS: dict[Any, paddle_dp.ReduceOp] = {
    dist.ReduceOp.SUM: "sum",
    dist.ReduceOp.AVG: "mean",
    dist.ReduceOp.MIN: "min",
    dist.ReduceOp.MAX: "max",
    dist.ReduceOp.PRODUCT: "product",
    dist.ReduceOp.BAND: "bitwise_and",
    dist.ReduceOp.BOR: "bitwise_or",
    dist.ReduceOp.BXOR: "bitwise_xor",
}


def _op_of(opts: Any) -> paddle_dp.ReduceOp:
    op = getattr(opts, "reduceOp", opts)
    op = dist.ReduceOp.SUM if op is None else getattr(op, "op", op)
    if op not in _OPS:
        raise NotImplementedError(f"the back end paddle_dp has no ReduceOp.{op.name}")
    return _OPS[op]


def _root_of(opts: Any) -> int:
    return getattr(opts, "rootRank", opts) or 0


def _listed(tensors: Tensor | list[Tensor]) -> list[Tensor]:
    return [tensors] if isinstance(tensors, Tensor) else tensors


def _only(name: str, tensors: Tensor | list[Tensor]) -> Tensor:
    (tensor,) = _listed(tensors)
    if tensor.layout != torch.strided:
        raise NotImplementedError(f"the back end paddle_dp has no {name} of a {tensor.layout} tensor")
    return tensor


def _lengths(tensors: list[Tensor]) -> list[int]:
    return [tensor.numel() for tensor in tensors]


def _joined(tensors: list[Tensor]) -> Tensor:
    return torch.cat([tensor.detach().reshape(-1) for tensor in tensors])


class _Outputs:
    """The tensors that a call fills, as flat arrays. It notes those that must be copied out afterwards."""

    def __init__(self) -> None:
        self.copies: list[tuple[Tensor, Tensor]] = []

    def flat(self, *tensors: Tensor) -> Tensor:
        if len(tensors) == 1 and tensors[0].is_contiguous():
            return tensors[0].detach().view(-1)
        whole = tensors[0].new_empty(sum(lengths := _lengths(list(tensors))))
        self.copies += zip(tensors, whole.split(lengths), strict=True)
        return whole

    def copy_out(self) -> None:
        with torch.inference_mode():  # Only then may an inference tensor be written.
            for tensor, flat in self.copies:
                tensor.detach().copy_(flat.view(tensor.shape))


class Collectives(dist.ProcessGroup):
    def __init__(self, world: paddle_dp.Communicator) -> None:
        super().__init__(world.rank, world.size)
        self._world = world
        self._renew_finisher()

    def _renew_finisher(self) -> None:
        self._finisher = Finisher()
        self._world._others_end_within = self._finisher.ends_within

    def _run(
        self,
        opts: Any,
        results: list[Tensor],
        calls: Callable[[bool, _Outputs], Iterable[paddle_dp.Work | None]],
    ) -> Work:
        """`calls` gets whether to start the collectives or to block in them."""
        starts = self._finisher.may_start(getattr(opts, "asyncOp", True))
        outputs = _Outputs()
        started = [work for work in calls(starts, outputs) if work is not None]
        if not outputs.copies:
            return Work(results, started, None, self._finisher)

        def finish() -> None:
            for work in started:
                work.wait()
            outputs.copy_out()

        # A card's copies belong on the caller's stream.
        if not started or results[0].is_cuda:
            finish()
            return Work(results)
        return Work(results, started, self._finisher.submit(finish, is_fence=False), self._finisher)

    def _require_equal_parts(self, name: str, part: Tensor, whole: Tensor) -> None:
        if part.numel() * self._world.size != whole.numel():
            sizes = f"{whole.numel()} elements are not {self._world.size} times {part.numel()}"
            raise ValueError(f"{name}: the whole tensor must have one part for each rank, but {sizes}")

    def barrier(self, opts: Any = None, timeout: object = None) -> Work:
        work = self._world.barrier(async_op=self._finisher.may_start(getattr(opts, "asyncOp", True)))
        return Work([], [work] if work else (), None, self._finisher)

    def broadcast(self, tensors: Any, opts: Any = None, root: int = 0) -> Work:
        tensor, root = _only("broadcast", tensors), _root_of(opts) or root
        return self._run(opts, [tensor], lambda starts, _: [self._world.broadcast(tensor, root, async_op=starts)])

    def allreduce(self, tensors: Any, opts: Any = None, op: Any = None) -> Work:
        tensors, op = _listed(tensors), _op_of(op if opts is None else opts)
        if tensors[0].is_sparse:
            return self._allreduce_sparse(tensors, op, opts)
        tensor = _only("all_reduce", tensors)
        work = self._world.all_reduce(tensor, op, async_op=self._finisher.may_start(getattr(opts, "asyncOp", True)))
        return Work(tensors, [work] if work else (), None, self._finisher)

    def _allreduce_sparse(self, tensors: list[Tensor], op: paddle_dp.ReduceOp, opts: Any) -> Work:
        (tensor,) = tensors
        if not self._finisher.may_start(getattr(opts, "asyncOp", True) and not tensor.is_cuda):
            all_reduce_sparse(self._world, tensor, op)
            return Work(tensors)
        job = self._finisher.submit(lambda: all_reduce_sparse(self._world, tensor, op), is_fence=True)
        return Work(tensors, (), job, self._finisher)

    def allreduce_coalesced(self, tensors: list[Tensor], opts: Any = None) -> Work:
        def calls(starts: bool, _: _Outputs) -> list[paddle_dp.Work | None]:
            return [
                self._world.all_reduce(_only("all_reduce_coalesced", t), _op_of(opts), async_op=starts) for t in tensors
            ]

        return self._run(opts, tensors, calls)

    def reduce(self, tensors: Any, opts: Any = None, op: Any = None, root: int = 0) -> Work:
        tensor, root = _only("reduce", tensors), _root_of(opts) or root
        op = _op_of(opts if hasattr(opts, "reduceOp") else op)
        return self._run(opts, [tensor], lambda starts, _: [self._world.reduce(tensor, root, op, async_op=starts)])

    def allgather(self, output_lists: Any, inputs: Tensor | list[Tensor], opts: Any = None) -> Work:
        if isinstance(inputs, Tensor):
            return self.allgather([output_lists], [inputs], opts)

        def calls(starts: bool, outputs: _Outputs) -> Iterable[paddle_dp.Work | None]:
            for parts, part in zip(output_lists, inputs, strict=True):
                yield self._world.all_gather(
                    _only("all_gather", part), outputs.flat(*parts), _lengths(parts), async_op=starts
                )

        return self._run(opts, [part for parts in output_lists for part in parts], calls)

    def allgather_coalesced(self, lists_by_rank: list[list[Tensor]], inputs: list[Tensor], opts: Any = None) -> Work:
        return self.allgather([list(parts) for parts in zip(*lists_by_rank, strict=True)], inputs, opts)

    def all_gather_single_coalesced(self, wholes: list[Tensor], parts: list[Tensor], opts: Any = None) -> Work:
        def calls(starts: bool, outputs: _Outputs) -> Iterable[paddle_dp.Work | None]:
            for whole, part in zip(wholes, parts, strict=True):
                self._require_equal_parts("all_gather_into_tensor", part, whole)
                yield self._world.all_gather(_only("all_gather", part), outputs.flat(whole), async_op=starts)

        return self._run(opts, wholes, calls)

    def all_gather_single(self, whole: Tensor, part: Tensor, opts: Any = None) -> Work:
        return self.all_gather_single_coalesced([whole], [part], opts)

    def reduce_scatter(self, parts: list[Tensor], input_lists: list[list[Tensor]], opts: Any = None) -> Work:
        part, (inputs,), op = _only("reduce_scatter", parts), input_lists, _op_of(opts)
        whole, lengths = _joined(inputs), _lengths(inputs)
        return self._run(
            opts, parts, lambda starts, _: [self._world.reduce_scatter(whole, part, op, lengths, async_op=starts)]
        )

    def reduce_scatter_single_coalesced(self, parts: list[Tensor], wholes: list[Tensor], opts: Any = None) -> Work:
        def calls(starts: bool, _: _Outputs) -> Iterable[paddle_dp.Work | None]:
            for whole, part in zip(wholes, parts, strict=True):
                self._require_equal_parts("reduce_scatter_tensor", part, whole)
                flat = _only("reduce_scatter", whole).detach().reshape(-1)
                yield self._world.reduce_scatter(flat, part, _op_of(opts), async_op=starts)

        return self._run(opts, parts, calls)

    def reduce_scatter_single(self, part: Tensor, whole: Tensor, opts: Any = None) -> Work:
        return self.reduce_scatter_single_coalesced([part], [whole], opts)

    def gather(self, output_lists: list[list[Tensor]], inputs: list[Tensor], opts: Any = None) -> Work:
        part, root = _only("gather", inputs), _root_of(opts)
        parts = output_lists[0] if self._world.rank == root else []

        def calls(starts: bool, outputs: _Outputs) -> list[paddle_dp.Work | None]:
            whole, lengths = (outputs.flat(*parts), _lengths(parts)) if parts else (None, None)
            return [self._world.gather(part, whole, root, lengths, async_op=starts)]

        return self._run(opts, parts, calls)

    def scatter(self, outputs: list[Tensor], input_lists: list[list[Tensor]], opts: Any = None) -> Work:
        part, root = _only("scatter", outputs), _root_of(opts)
        whole, lengths = (
            (_joined(input_lists[0]), _lengths(input_lists[0])) if self._world.rank == root else (None, None)
        )
        return self._run(
            opts, outputs, lambda starts, _: [self._world.scatter(whole, part, root, lengths, async_op=starts)]
        )

    def _split_lengths(self, tensor: Tensor, splits: list[int]) -> list[int]:
        size = self._world.size
        if not splits and len(tensor) % size != 0:
            raise ValueError(
                f"all_to_all_single: {len(tensor)} rows do not divide among {size} ranks; give split sizes"
            )
        return [rows * math.prod(tensor.shape[1:]) for rows in splits or [len(tensor) // size] * size]

    def all_to_all_single(
        self, output: Tensor, input: Tensor, output_splits: list[int], input_splits: list[int], opts: Any = None
    ) -> Work:
        sent = _only("all_to_all_single", input).detach().reshape(-1)
        lengths = self._split_lengths(input, input_splits), self._split_lengths(output, output_splits)
        return self._run(
            opts,
            [output],
            lambda starts, outputs: [self._world.all_to_all(sent, outputs.flat(output), *lengths, async_op=starts)],
        )

    def alltoall(self, received: list[Tensor], sent: list[Tensor], opts: Any = None) -> Work:
        whole, lengths = _joined(sent), (_lengths(sent), _lengths(received))
        return self._run(
            opts,
            received,
            lambda starts, outputs: [self._world.all_to_all(whole, outputs.flat(*received), *lengths, async_op=starts)],
        )

    # The names that they have in earlier releases of PyTorch.
    _allgather_base, allgather_into_tensor_coalesced = all_gather_single, all_gather_single_coalesced
    _reduce_scatter_base, reduce_scatter_tensor_coalesced = reduce_scatter_single, reduce_scatter_single_coalesced
    alltoall_base = all_to_all_single

    def send(self, tensors: list[Tensor], destination: int, tag: int) -> Work:
        work = self._world.send(_only("send", tensors), destination, tag, async_op=True)
        return Work(tensors, [work] if work else ())

    def recv(self, tensors: list[Tensor], source: int | None, tag: int) -> Work:
        return Work(tensors, [self._world.receive(_only("recv", tensors), source, tag, async_op=True)])

    def recv_anysource(self, tensors: list[Tensor], tag: int) -> Work:
        return self.recv(tensors, None, tag)

    def _start_coalescing(self, device: torch.device) -> None:
        """Calls start as they are made, so this only notes which ones came before."""
        self._before_coalescing = {*self._world._started, *self._world._receives}

    def _end_coalescing(self, device: torch.device) -> Work:
        self._finisher.may_start(False)
        started = {*self._world._started, *self._world._receives} - self._before_coalescing
        self._before_coalescing.clear()
        return Work([], list(started), None, self._finisher)
