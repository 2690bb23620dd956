from collections.abc import Callable
from typing import Any, Protocol, TypeAlias

Handle: TypeAlias = Any
# The handle, the rank, the size, the local rank, the local size and the back end.
Joined: TypeAlias = tuple[Handle, int, int, int, int, str]
# A DLPack capsule, the address of its first element, and the size of its axis 0.
Exported: TypeAlias = tuple[Any, int, int]

class Dense(Protocol):
    """An array is None, a DLPack capsule or an object with a buffer. Returns the work's handle if the call `starts`."""

    def __call__(
        self,
        world: Handle,
        starts: bool,
        input: object,
        output: object,
        rank: int = ...,
        op_or_tag: int = ...,
        lengths: bytes | None = ...,
        receive_lengths: bytes | None = ...,
        /,
    ) -> Handle: ...

barrier: Dense
broadcast: Dense
all_reduce: Dense
reduce: Dense
reduce_scatter: Dense
all_gather: Dense
gather: Dense
scatter: Dense
all_to_all: Dense
send: Dense
receive: Dense

def sparse_all_reduce(
    world: Handle, rows: object, values: object, height: int, op: int, /
) -> tuple[Exported, Exported]: ...
def sparse_broadcast(
    world: Handle, rows: object, values: object, height: int, root: int, /
) -> tuple[Exported, Exported]: ...
def allocate(world: Handle, size: int, /) -> Exported: ...
def from_environment(timeout: float, /) -> Joined: ...
def from_mpi(communicator: int, timeout: float, /) -> Joined: ...
def from_store(
    set: Callable[[str, str], object],
    get: Callable[[str, float], bytes | None],
    rank: int,
    size: int,
    job_ranks: bytes,
    timeout: float,
    /,
) -> Joined: ...
def split(world: Handle, color: int, key: int, /) -> Joined: ...
def on_card(world: Handle, index: int, /) -> Joined: ...
def abort(world: Handle, reason: str, /) -> None: ...
def set_stream(address: int, /) -> None: ...
def wait(work: Handle, /) -> None: ...
def wait_for(work: Handle, timeout: float, /) -> bool: ...
def then(work: Handle, callback: Callable[[], object], /) -> None: ...
def source(work: Handle, /) -> int: ...
