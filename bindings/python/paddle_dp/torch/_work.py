"""Started calls as PyTorch wants them, and the thread that finishes them."""

from __future__ import annotations

import concurrent.futures
import queue
import threading
import time
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

import paddle_dp

Job = concurrent.futures.Future[None]


class Finisher:
    """A group's thread for what follows a collective: copying its result out, and completing its future.

    A future's callbacks may call collectives, as PowerSGD's do. All ranks must make those in one order, however their
    threads are timed. So a job that may call collectives is a fence: the program's next collective waits for it.
    """

    def __init__(self) -> None:
        self._queue: queue.SimpleQueue[tuple[Callable[[], object], Job] | None] = queue.SimpleQueue()
        self._thread: threading.Thread | None = None
        self._last: Job | None = None
        self._fence: Job | None = None

    def is_current(self) -> bool:
        return self._thread is not None and self._thread.ident == threading.get_ident()

    def submit(self, action: Callable[[], object], *, is_fence: bool) -> Job:
        if self._thread is None:
            self._thread = threading.Thread(target=self._serve, name="paddle_dp finisher", daemon=True)
            self._thread.start()
        self._last = job = Job()
        if is_fence:
            self._fence = job
        self._queue.put((action, job))
        return job

    def may_start(self, wants_to: bool) -> bool:
        """Waits for what must precede a collective, and says whether that may run in the background."""
        if self.is_current():
            return False
        earlier = self._fence if wants_to else self._last
        if earlier is not None:
            earlier.exception()
        return wants_to

    def ends_within(self, seconds: float) -> bool:
        return self._last is None or bool(concurrent.futures.wait([self._last], seconds).done)

    def stop(self) -> None:
        if self._thread is not None and not self.is_current():
            self._queue.put(None)
            self._thread.join()
            self._thread = None

    def _serve(self) -> None:
        while (entry := self._queue.get()) is not None:
            try:
                entry[0]()
                entry[1].set_result(None)
            except BaseException as error:
                entry[1].set_exception(error)
            del entry  # It holds tensors.


class Work(dist.Work):
    """It is done when the `started` calls and the `job` are. Without a `finisher`, it is a message's."""

    def __init__(
        self,
        tensors: list[torch.Tensor],
        started: Sequence[paddle_dp.Work] = (),
        job: Job | None = None,
        finisher: Finisher | None = None,
    ) -> None:
        super().__init__()
        self._tensors, self._started, self._job, self._finisher = tensors, started, job, finisher
        self._future: torch.futures.Future[Any] | None = None

    def _ends_within(self, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        if not all(work.done(deadline - time.monotonic()) for work in self._started):
            return False
        return self._job is None or bool(concurrent.futures.wait([self._job], max(deadline - time.monotonic(), 0)).done)

    def wait(self, timeout: timedelta | None = None) -> bool:
        if timeout and not self._ends_within(timeout.total_seconds()):
            raise RuntimeError(f"the call has not ended within the {timeout.total_seconds():g} s that wait was given")
        for work in self._started:
            work.wait()
        if self._job is not None:
            self._job.result()
        return True

    def synchronize(self) -> None:
        self.wait()

    def is_completed(self) -> bool:
        return self._ends_within(0)

    def exception(self) -> Exception | None:
        try:
            if self.is_completed():
                self.wait()
        except Exception as error:
            return error
        return None

    def is_success(self) -> bool:
        return self.exception() is None

    def result(self) -> list[torch.Tensor]:
        self.wait()
        return self._tensors

    def _source_rank(self) -> int:
        return self._started[0].source

    source_rank = _source_rank

    def get_future(self) -> torch.futures.Future[Any]:
        if self._future is not None:
            return self._future
        # PyTorch's C++ code sees a future fail only if a callback has raised. It takes set_exception for a value.
        cards = list({tensor.device for tensor in self._tensors if tensor.is_cuda})
        trigger: torch.futures.Future[None] = torch.futures.Future(devices=cards)
        self._future = trigger.then(lambda _: self.result())
        if self._finisher is not None and not self._finisher.is_current() and not self.is_completed():
            self._finisher.submit(lambda: trigger.set_result(None), is_fence=True)
        elif self._finisher is None and not self.is_completed():
            self._started[0].then(lambda _: trigger.set_result(None))
        else:
            trigger.set_result(None)
        return self._future
