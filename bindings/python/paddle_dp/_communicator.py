from __future__ import annotations

import array
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Literal, Self, get_args

from paddle_dp import _native
from paddle_dp._arrays import Array, as_numpy, lend, like
from paddle_dp._membership import Membership, interruptibly
from paddle_dp._work import Work

if TYPE_CHECKING:
    from paddle_dp._native import Dense

ReduceOp = Literal["sum", "mean", "min", "max", "product", "bitwise_and", "bitwise_or", "bitwise_xor"]
Lengths = Sequence[int] | None
_OP_NUMBERS = {name: number for number, name in enumerate(get_args(ReduceOp))}


def _op_number(op: ReduceOp) -> int:
    if op not in _OP_NUMBERS:
        raise ValueError(f"the op is {op!r}, but must be one of {', '.join(_OP_NUMBERS)}")
    return _OP_NUMBERS[op]


def _seconds(timeout: float | None) -> float:
    if timeout is not None and not timeout > 0:
        raise ValueError(f"the timeout is {timeout}, but must be above 0 s")
    return timeout or 0


class Communicator(Membership):
    """A group of ranks, which all make the same collectives in the same order.

    Calls write to the arrays that they are given. With `async_op=True` they return a `Work`, and otherwise block.
    `lengths` cuts axis 0 into one part for each rank, evenly by default. `timeout` is in seconds, and says how long a
    call waits for a live peer; the default is PADDLE_DP_TIMEOUT.
    """

    __module__ = "paddle_dp"

    @classmethod
    def from_environment(cls, *, timeout: float | None = None) -> Self:
        """Joins the job that has started this process; a world of one if none has."""
        return cls(interruptibly(lambda: _native.from_environment(_seconds(timeout))))

    @classmethod
    def from_mpi(cls, communicator: Any, *, timeout: float | None = None) -> Self:
        """Collective over a communicator of mpi4py."""
        return cls(_native.from_mpi(communicator.py2f(), _seconds(timeout)))

    @classmethod
    def from_store(
        cls,
        set: Callable[[str, str], object],
        get: Callable[[str, float], str | bytes | None],
        rank: int,
        size: int,
        *,
        timeout: float | None = None,
        job_ranks: Sequence[int] = (),
    ) -> Self:
        """Collective among ranks that meet in a key-value store, whose keys no other communicator uses.

        `get(key, seconds)` waits for a key, and gives None if it does not come. For a part of a larger job,
        `job_ranks` has the job's number of each rank, by which messages then name them.
        """
        if len(job_ranks) not in (0, size):
            raise ValueError(f"{len(job_ranks)} job ranks were given for {size} ranks")

        def get_bytes(key: str, seconds: float) -> bytes | None:
            value = get(key, seconds)
            return value.encode() if isinstance(value, str) else None if value is None else bytes(value)

        numbers = array.array("i", job_ranks).tobytes()
        return cls(interruptibly(lambda: _native.from_store(set, get_bytes, rank, size, numbers, _seconds(timeout))))

    def split(self, color: int, key: int = 0) -> Self:
        """Collective. The ranks that give the same colour form a new group, ordered by `key` and then by rank."""
        return type(self)(_native.split(self._handle, color, key))

    def allocate(self, shape: int | Sequence[int], dtype: Any = "float32") -> Array:
        """Collective. A zeroed NumPy array that the ranks of a host map, so that it needs no staging copy."""
        import numpy

        sizes = tuple(int(size) for size in numpy.atleast_1d(shape))
        if numpy.dtype(dtype).kind not in "biufc":
            raise ValueError(f"allocate: {dtype} is no type of numbers")
        return as_numpy(_native.allocate(self._handle, math.prod(sizes) * numpy.dtype(dtype).itemsize), sizes, dtype)

    def barrier(self, *, async_op: bool = False) -> Work | None:
        """Returns when every rank has called it."""
        return self._call(_native.barrier, async_op, None, None)

    def broadcast(self, array: Array, root: int = 0, *, async_op: bool = False) -> Work | None:
        """Overwrites `array` with that of `root`."""
        return self._call(_native.broadcast, async_op, None, array, root)

    def all_reduce(self, array: Array, op: ReduceOp = "sum", *, async_op: bool = False) -> Work | None:
        """Overwrites `array` with the element-wise reduction of all ranks' arrays. All get the same bits."""
        return self._call(_native.all_reduce, async_op, None, array, 0, _op_number(op))

    def reduce(self, array: Array, root: int = 0, op: ReduceOp = "sum", *, async_op: bool = False) -> Work | None:
        """Overwrites the `array` of `root` with the reduction. The other ranks' stay as they are."""
        return self._call(_native.reduce, async_op, None, array, root, _op_number(op))

    def reduce_scatter(
        self, whole: Array, part: Array, op: ReduceOp = "sum", lengths: Lengths = None, *, async_op: bool = False
    ) -> Work | None:
        """Writes this rank's part of the reduction of `whole` to `part`."""
        return self._call(_native.reduce_scatter, async_op, whole, part, 0, _op_number(op), self._pack(lengths))

    def all_gather(self, part: Array, whole: Array, lengths: Lengths = None, *, async_op: bool = False) -> Work | None:
        """Fills `whole` with every rank's `part`."""
        return self._call(_native.all_gather, async_op, part, whole, 0, 0, self._pack(lengths))

    def gather(
        self, part: Array, whole: Array | None, root: int = 0, lengths: Lengths = None, *, async_op: bool = False
    ) -> Work | None:
        """Fills the `whole` of `root` with every rank's `part`. Only the root's `whole` and `lengths` are used."""
        return self._call(_native.gather, async_op, part, whole, root, 0, self._pack(lengths))

    def scatter(
        self, whole: Array | None, part: Array, root: int = 0, lengths: Lengths = None, *, async_op: bool = False
    ) -> Work | None:
        """Fills every rank's `part` from the `whole` of `root`. Only the root's `whole` and `lengths` are used."""
        return self._call(_native.scatter, async_op, whole, part, root, 0, self._pack(lengths))

    def all_to_all(
        self,
        input: Array,
        output: Array,
        send_lengths: Lengths = None,
        receive_lengths: Lengths = None,
        *,
        async_op: bool = False,
    ) -> Work | None:
        """Sends part r of `input` to rank r, and fills part r of `output` from rank r."""
        lengths = self._pack(send_lengths), self._pack(receive_lengths)
        return self._call(_native.all_to_all, async_op, input, output, 0, 0, *lengths)

    def send(self, array: Array, destination: int, tag: int = 0, *, async_op: bool = False) -> Work | None:
        """Ends when `destination` has received the message. Messages are independent of the collectives' order."""
        return self._call(_native.send, async_op, array, None, destination, tag)

    def receive(self, array: Array, source: int | None = None, tag: int = 0, *, async_op: bool = False) -> Work:
        """Takes the oldest message with `tag` from `source`, or from any rank. Its `source` tells which."""
        work = self._call(_native.receive, True, None, array, -1 if source is None else source, tag)
        assert work is not None
        if not async_op:
            work.wait()
        return work

    def sparse_all_reduce(
        self, rows: Array, values: Array, height: int, op: Literal["sum", "mean"] = "sum"
    ) -> tuple[Array, Array]:
        """Reduces a table of `height` rows, of which each rank gives some: `values[i]` adds to row `rows[i]`.

        Returns new arrays with every row that any rank has touched, once and in ascending order.
        """
        return self._call_sparse(_native.sparse_all_reduce, rows, values, height, _op_number(op))

    def sparse_broadcast(self, rows: Array, values: Array, height: int, root: int = 0) -> tuple[Array, Array]:
        """The rows of `root`, merged and sorted. The other ranks' arrays give only the width and the type."""
        return self._call_sparse(_native.sparse_broadcast, rows, values, height, root)

    def _pack(self, lengths: Lengths) -> bytes | None:
        if lengths is None:
            return None
        if len(lengths) != self.size:
            raise ValueError(f"{len(lengths)} lengths were given for {self.size} ranks")
        return array.array("q", lengths).tobytes()

    def _call(self, function: Dense, starts: bool, input: Array, output: Array, *rest: Any) -> Work | None:
        read, card = lend(input)
        written, other_card = lend(output)
        card = card or other_card
        handle = self._handle
        if card:
            card.use_current_stream()
            if function not in (_native.send, _native.receive):  # Their two ranks connect their cards themselves.
                handle = self._handle_for(card)
        started = function(handle, starts, read, written, *rest)
        if started is None:
            return None
        return Work(started, card, self._receives if function is _native.receive else self._started)

    def _call_sparse(
        self, function: Callable[..., Any], rows: Array, values: Array, height: int, number: int
    ) -> tuple[Array, Array]:
        lent_values, card = lend(values)
        if card:
            card.use_current_stream()
        new_rows, new_values = function(self._handle_for(card), lend(rows)[0], lent_values, height, number)
        results = like(rows, new_rows), like(values, new_values)
        # The library reuses its memory on a card in the order of its own stream, which later users do not know.
        return (results[0].clone(), results[1].clone()) if card else results
