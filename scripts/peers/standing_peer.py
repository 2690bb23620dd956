"""Times our steps in turn with those of PyTorch peers that stay alive, and asleep, between their rounds."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from compare_steps import Timings
from runs import HERE, ROOT, report_of

# Inductor's own place for its cache is a temporary folder, which a restart empties.
COMPILE_CACHE = os.environ.get("TORCHINDUCTOR_CACHE_DIR", str(ROOT / "build/torch-compile"))


@dataclass
class StandingPeer:
    ranks: "list[subprocess.Popen[str]]"
    log: Path

    def take_steps(self, mode: str, steps: int) -> Any:
        for rank in self.ranks:
            print(mode, steps, file=rank.stdin, flush=True)
        answers = [rank.stdout.readline() for rank in self.ranks if rank.stdout]
        if not all(answers):
            sys.exit(f"PyTorch's {mode} steps failed:\n{self.log.read_text()}")
        return json.loads(answers[0])


@contextlib.contextmanager
def standing_peer(ranks: int, work: list[str]) -> Iterator[StandingPeer]:
    """The ranks share all the cores."""
    environment = os.environ | {
        "WORLD_SIZE": str(ranks),
        "OMP_NUM_THREADS": str(max(1, len(os.sched_getaffinity(0)) // ranks)),
        "GLOO_SOCKET_IFNAME": "lo",
        "TORCHINDUCTOR_CACHE_DIR": COMPILE_CACHE,
    }
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        peer = StandingPeer([], folder / "log")
        log = stack.enter_context(peer.log.open("w"))
        command = [sys.executable, str(HERE / "torch_rounds.py"), str(folder / "store"), *work]
        for rank in range(ranks):
            own = environment | {"RANK": str(rank)}
            process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, env=own, text=True
            )
            peer.ranks.append(stack.enter_context(process))
            stack.callback(process.kill)
        yield peer


def time_against(
    ours: list[str], work: list[str], peers: list[int], steps: int, rounds: int, compiles: bool
) -> tuple[Timings, dict[tuple[int, str], Timings]]:
    """`peers` has the numbers of ranks that PyTorch is run on. Its timings come by that number and the mode."""
    modes = ["eager", "compiled"] if compiles else ["eager"]
    own = Timings([], 0)
    theirs = {(ranks, mode): Timings([], 0) for ranks in peers for mode in modes}
    with contextlib.ExitStack() as stack:
        standing = {ranks: stack.enter_context(standing_peer(ranks, work)) for ranks in peers}
        for (ranks, mode), timings in theirs.items():
            # DDP rebuilds its buckets in the second step. Later peaks would include the compiler's memory.
            timings.mib = standing[ranks].take_steps(mode, 2)["peak_rss_mib"][0]
        for _ in range(rounds):
            own.add(report_of([*ours, "--report"]))
            for (ranks, mode), timings in theirs.items():
                timings.ms.append(standing[ranks].take_steps(mode, steps)["step_ms_median"])
    return own, theirs
