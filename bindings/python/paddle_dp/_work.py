from __future__ import annotations

import contextlib
import time
import weakref
from collections import OrderedDict
from collections.abc import Callable
from typing import TYPE_CHECKING

from paddle_dp import _native
from paddle_dp._arrays import Card
from paddle_dp._errors import CommunicationError

if TYPE_CHECKING:
    from paddle_dp._native import Handle


class Work:
    """A started call. Leave its arrays alone until it is done."""

    __module__ = "paddle_dp"

    def __init__(self, handle: Handle, card: Card | None, keeper: Unawaited) -> None:
        self._handle, self._card, self._keeper = handle, card, weakref.ref(keeper)
        keeper.add(self)

    def wait(self) -> None:
        """Raises what the call has raised. On a card, later work on the current stream sees the result."""
        if self._card:
            self._card.use_current_stream()
        _native.wait(self._handle)
        if keeper := self._keeper():
            keeper.pop(self, None)

    def done(self, timeout: float = 0) -> bool:
        """Whether it has ended within `timeout` seconds. If so, `wait` returns or raises at once."""
        return _native.wait_for(self._handle, timeout)

    def then(self, callback: Callable[[Work], object]) -> None:
        """Calls `callback(self)` when it is done, perhaps on another thread. That must not make another call."""
        _native.then(self._handle, lambda: callback(self))

    @property
    def source(self) -> int:
        """For a receive that is done: the rank that has sent."""
        return _native.source(self._handle)


class Unawaited(OrderedDict[Work, None]):
    """Started calls that nobody has waited for, oldest first. It keeps their arrays if the program drops their Work."""

    # A card may use the arrays of a call that is done, until a stream has waited for it. That wait would end the call's
    # overlap with the stream's work, so it is left to the program until this many calls have followed.
    KEPT_ON_A_CARD = 64

    def add(self, work: Work) -> None:
        while (oldest := self._oldest()) and oldest.done() and (not oldest._card or len(self) > self.KEPT_ON_A_CARD):
            self._settle(oldest)
        self[work] = None

    def end_within(self, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        return all(work.done(deadline - time.monotonic()) for work in list(self))

    def settle_all(self) -> None:
        while oldest := self._oldest():
            self._settle(oldest)

    def _oldest(self) -> Work | None:
        with contextlib.suppress(RuntimeError):  # Another thread has just changed it.
            return next(iter(self), None)
        return self._oldest()

    def _settle(self, work: Work) -> None:
        with contextlib.suppress(CommunicationError, ValueError):  # The communicator is broken, as the next call says.
            work.wait()
        self.pop(work, None)
