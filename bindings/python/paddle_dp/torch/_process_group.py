"""A ProcessGroup in Python, so that nothing is compiled against one release of PyTorch."""

from __future__ import annotations

import contextlib
import os
import sys
import weakref
import zlib
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

import paddle_dp
from paddle_dp import _membership
from paddle_dp.torch._collectives import Collectives

NAME = "paddle_dp"


class ProcessGroup(Collectives):
    """What PyTorch asks of a group besides the collectives. By default it would ask a C++ back end."""

    supports_splitting = supports_coalescing = False

    def __init__(self, world: paddle_dp.Communicator, store: dist.Store) -> None:
        super().__init__(world)
        self._store = store
        self._name = self._description = ""
        _groups.add(self)

    def getBackendName(self) -> str:
        return NAME

    name = _get_backend_name = getBackendName

    def getGroupName(self) -> str:
        return self._name

    def setGroupName(self, name: str) -> None:
        self._name = name

    def getGroupDesc(self) -> str:
        return self._description

    def setGroupDesc(self, description: str) -> None:
        self._description = description

    _set_group_name, _set_group_desc = setGroupName, setGroupDesc
    group_name, group_desc = property(getGroupName), property(getGroupDesc)

    def get_group_store(self) -> dist.Store:
        return self._store

    def _get_backend(self, device: torch.device) -> ProcessGroup:
        return self

    @property
    def _device_types(self) -> list[torch.device]:
        return [torch.device("cpu"), *([torch.device("cuda")] if torch.cuda.is_available() else [])]

    def abort(self) -> None:
        self._world.abort("its process group was aborted")
        self.shutdown()

    def shutdown(self) -> None:
        if error := sys.exception():
            self._world._give_up_pending(error)
        self._finisher.stop()
        self._world.close()


def _lacking(name: str) -> Callable[..., None]:
    def refuse(*arguments: Any, **keywords: Any) -> None:
        raise NotImplementedError(f"the back end {NAME} has no {name}")

    return refuse


for _name in ("monitored_barrier", "split_group", "merge_remote_group", "set_timeout", "_register_on_completion_hook"):
    setattr(ProcessGroup, _name, _lacking(_name.lstrip("_")))

_groups: weakref.WeakSet[ProcessGroup] = weakref.WeakSet()


def _stop_finishers() -> None:
    for group in list(_groups):
        group._finisher.stop()


def _forget_parents_finishers() -> None:
    for group in _groups:
        group._renew_finisher()


_membership.at_exit.append(_stop_finishers)
os.register_at_fork(after_in_child=_forget_parents_finishers)


def _timeout_of(given: timedelta) -> float | None:
    """The script's own timeout comes first, then PADDLE_DP_TIMEOUT, and then PyTorch's default."""
    is_default = given == dist.default_pg_timeout
    return None if is_default and os.environ.get("PADDLE_DP_TIMEOUT") else given.total_seconds()


def create_process_group(options: Any, backend_options: object = None) -> ProcessGroup:
    store, rank = options.store, options.group_rank
    # torchrun's store outlives a restart, and a script may make a group of one name again, with any members.
    members = zlib.crc32(f"{options.group_size} {options.global_ranks_in_group}".encode())
    attempt = f"{NAME}/{os.environ.get('TORCHELASTIC_RESTART_COUNT', '0')}/{members}"
    prefix = f"{attempt}/{store.add(f'{attempt}/joins/{rank}', 1)}/"

    def get(key: str, seconds: float) -> bytes | None:
        with contextlib.suppress(dist.DistStoreError):
            store.wait([prefix + key], timedelta(seconds=seconds))
            return store.get(prefix + key)
        return None

    world = paddle_dp.Communicator.from_store(
        lambda key, value: store.set(prefix + key, value),
        get,
        rank,
        options.group_size,
        timeout=_timeout_of(options.timeout),
        job_ranks=options.global_ranks_in_group,
    )
    return ProcessGroup(world, store)
