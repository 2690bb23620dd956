"""Joining a group and leaving it, in ways that answer Ctrl-C and leave no thread behind at the interpreter's end."""

from __future__ import annotations

import atexit
import concurrent.futures
import contextlib
import os
import sys
import threading
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Self, TypeVar

from paddle_dp import _native
from paddle_dp._arrays import Card
from paddle_dp._work import Unawaited

if TYPE_CHECKING:
    from paddle_dp._native import Handle, Joined

T = TypeVar("T")
GRACE_AT_EXIT = 5  # Seconds for the calls that nobody has waited for. The exit may be a failure: its code is not known.


def interruptibly(call: Callable[[], T]) -> T:
    """Runs `call` on another thread, because the main one answers signals only while it runs Python."""
    result: concurrent.futures.Future[T] = concurrent.futures.Future()

    def run() -> None:
        try:
            result.set_result(call())
        except BaseException as error:
            result.set_exception(error)

    threading.Thread(target=run, name="paddle_dp join", daemon=True).start()
    return result.result()


class Membership:
    """A rank's place in a group, and the calls that it has started there."""

    def __init__(self, joined: Joined) -> None:
        self._handle: Handle
        self._handle, self.rank, self.size, self.local_rank, self.local_size, self.backend = joined
        self._card_handle: Handle = None
        self._card_number = -1
        self._started, self._receives = Unawaited(), Unawaited()
        self._others_end_within: Callable[[float], bool] = lambda seconds: True  # Calls that another thread makes.
        _open.add(self)

    def _handle_for(self, card: Card | None) -> Handle:
        """The first collective on a card connects the ranks' cards."""
        if card is None or self._handle is None:
            return self._handle
        if self._card_handle is None:
            self._card_handle, self._card_number = _native.on_card(self._handle, card.number)[0], card.number
        if card.number != self._card_number:
            raise ValueError(
                f"an array is on cuda:{card.number}, but a process uses one card: cuda:{self._card_number}"
            )
        return self._card_handle

    def abort(self, reason: str) -> None:
        """Makes every rank's pending and later calls raise, with `reason`. Any thread may call."""
        if self._handle is not None:
            _native.abort(self._handle, reason)

    def _give_up_pending(self, error: BaseException | None, grace: float = 0) -> None:
        """Aborts only while a call is under way: otherwise the peers may yet finish what this rank has begun."""
        if not (self._started.end_within(grace) and self._others_end_within(grace)):
            self.abort(_describe(error) if error else "its program has ended without waiting for a call")

    def close(self) -> None:
        """Leaves the group, after the calls that have been started. It cancels the receives that nobody has sent to.
        While an exception is in flight, it aborts the calls instead."""
        try:
            if error := sys.exception():
                self._give_up_pending(error)
            self._started.settle_all()
        finally:
            self._card_handle = None
            self._handle = None
            self._receives.clear()
            _open.discard(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is not None:
            self.abort(_describe(error))
        self.close()

    def __del__(self) -> None:
        with contextlib.suppress(ValueError):  # A callback or a forked child may not wait.
            self._give_up_pending(None, GRACE_AT_EXIT)
        self._card_handle = None
        self._handle = None  # Before the receives go, since it cancels them.


def _describe(error: BaseException) -> str:
    text = f"{type(error).__name__}: {error}".removesuffix(": ")
    return text.encode(errors="replace").replace(b"\0", b" ").decode()


_open: weakref.WeakSet[Membership] = weakref.WeakSet()
at_exit: list[Callable[[], None]] = []
"""Called once the groups of a failing process have been aborted, and before they are left."""


@atexit.register
def _leave_all() -> None:
    members = list(_open)
    error = None if hasattr(sys, "ps1") else getattr(sys, "last_value", None)
    for member in members:
        member._give_up_pending(error, 0 if error else GRACE_AT_EXIT)
    for action in at_exit:
        action()
    for member in members:
        member.close()


os.register_at_fork(after_in_child=lambda: atexit.unregister(_leave_all))
