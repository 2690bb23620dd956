"""Times train-ctr's keyed table and TorchRec in turn, on two ranks, and measures each job's memory.

Usage: $(scripts/peers/python) scripts/peers/compare_clicks.py [--rounds N] [--data FILE]
It installs TorchRec into a folder of its own beside that Python.
"""

import argparse
import contextlib
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import click_logs
from runs import ROOT, Ratio, launch, report_of, torchrun

# Without their dependencies, which would bring another PyTorch.
TORCHREC = """fbgemm-gpu-cpu==1.8.0 torchrec==1.8.0 tensordict torchmetrics==1.0.3 pyre-extensions iopath typing_inspect
    mypy_extensions portalocker lightning_utilities cloudpickle pyvers importlib_metadata zipp orjson"""


def install_torchrec() -> None:
    folder = Path(sys.prefix, "torchrec")
    if not folder.exists():
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", str(folder)]
        subprocess.run([*pip, *TORCHREC.split()], check=True)
    os.environ["PYTHONPATH"] = str(folder)


def mib_below(pid: int) -> float:
    """The proportional set sizes of all descendants, so that memory which they share counts once."""
    total = 0.0
    with contextlib.suppress(OSError):  # A process may end at any time.
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            for child in children.read_text().split():
                sizes = re.findall(r"^Pss: +(\d+)", Path(f"/proc/{child}/smaps_rollup").read_text(), re.MULTILINE)
                total += sum(map(int, sizes)) / 1024 + mib_below(int(child))
    return total


def peak_mib(command: list[str]) -> float:
    """In a run of its own, because looking at a process's memory slows it."""
    with ThreadPoolExecutor(1) as pool:
        job, peak = pool.submit(report_of, command, 1), 0.0
        while not job.done():
            peak = max(peak, mib_below(os.getpid()))
            time.sleep(0.02)
        job.result()
    return peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--data", type=Path, help="a log in Criteo's layout; by default a million generated rows")
    options = parser.parse_args()
    install_torchrec()
    with tempfile.TemporaryDirectory() as folder:
        data, test = options.data or Path(folder, "train.csv"), Path(folder, "test.csv")
        if not options.data:
            click_logs.write(data, 1_000_000, 0)
        click_logs.write(test, 100_000, 1)
        flags = "--device cpu --width 16 --hidden 256,128 --batch 4096 --min-count 1 --epochs 1 --report"
        files = ["--data", str(data.resolve()), "--test", str(test)]
        ours = [*launch(ROOT / "build/bin", 2, "train-ctr"), *files, *flags.split()]
        theirs = torchrun(2, "torchrec_clicks.py")
        rounds: list[tuple[Any, Any]] = [(report_of(ours, 1), report_of(theirs, 1)) for _ in range(options.rounds)]
        our_ms, their_ms = ([pair[side]["step_ms_median"] for pair in rounds] for side in (0, 1))
        loading = [4096e3 / report["samples_per_s"] / report["step_ms_median"] - 1 for report, _ in rounds]
        print(f"rows: {sum(rounds[0][0]['table_rows'])}")
        print(f"ms a step: ours {statistics.median(our_ms):.1f}, TorchRec {statistics.median(their_ms):.1f}")
        print(f"times as fast: {Ratio.of_rounds(their_ms, our_ms)}")
        print(f"the mean step with loading, over the median without: +{statistics.median(loading):.0%}")
        print(f"peak MiB of the job: ours {peak_mib(ours):.0f}, TorchRec {peak_mib(theirs):.0f}")


if __name__ == "__main__":
    main()
