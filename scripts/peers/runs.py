"""Runs our programs and the peers', and reads what they report."""

import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]


def report_of(command: list[str], threads: int | None = None) -> Any:
    """Runs `command`, which takes the path of its JSON report last."""
    environment = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"}
    environment["GLOO_SOCKET_IFNAME"] = "lo"
    if threads:
        environment["OMP_NUM_THREADS"] = str(threads)
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.json")
        run = subprocess.run(
            [*command, str(report)], cwd=folder, env=environment, capture_output=True, text=True, check=False
        )
        if run.returncode != 0:
            sys.exit(f"{' '.join(command)} failed:\n{run.stdout}{run.stderr}")
        return json.loads(report.read_text())


def proportional_mib(pid: int) -> float:
    """The proportional set sizes of a process and all below it, which count each shared page once."""
    try:
        own = re.findall(r"^Pss:\s*(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text(), re.MULTILINE)
        children = [
            child for task in Path(f"/proc/{pid}/task").iterdir() for child in (task / "children").read_text().split()
        ]
    except (FileNotFoundError, ProcessLookupError):  # It has just ended.
        return 0
    return sum(map(int, own)) / 1024 + sum(proportional_mib(int(child)) for child in children)


def peak_mib_of_job(command: list[str]) -> float:
    """Watching slows the job, so do not time the same run."""
    peak = 0.0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as job:
        while job.poll() is None:
            peak = max(peak, proportional_mib(job.pid))
            time.sleep(0.02)
    if job.returncode != 0 or peak == 0:
        sys.exit(f"{' '.join(command)} failed, or /proc does not show its memory")
    return peak


def launch(programs: Path, ranks: int, program: str) -> list[str]:
    return [str(programs / "paddle-launch"), "--nproc_per_node", str(ranks), str(programs / program)]


def torchrun(ranks: int, script: str) -> list[str]:
    launcher = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", f"--nproc-per-node={ranks}"]
    return [sys.executable, *(launcher if ranks > 1 else []), str(HERE / script)]


@dataclass
class Ratio:
    """A peer's figure over ours."""

    middle: float
    low: float
    high: float

    @staticmethod
    def of_rounds(theirs: list[float], ours: list[float]) -> "Ratio":
        ratios = [their / our for their, our in zip(theirs, ours, strict=True)]
        return Ratio(statistics.median(ratios), min(ratios), max(ratios))

    def __str__(self) -> str:
        return f"{rounded(self.middle)} ({rounded(self.low)} to {rounded(self.high)})"


def rounded(number: float) -> str:
    return f"{number:,.{2 if number < 3 else 1 if number < 30 else 0}f}"
