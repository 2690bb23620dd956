"""Runs our programs for the checks against peers."""

import json
import subprocess
import tempfile
from pathlib import Path

BIN = Path("build/bin").resolve()


def train(ranks, program, *flags):
    """The report of a run on the CPU."""
    with tempfile.TemporaryDirectory() as folder:
        command = [BIN / "paddle-launch", "--nproc_per_node", ranks, BIN / program, *flags, "--device", "cpu"]
        run = subprocess.run(
            [*map(str, command), "--report", "r"], cwd=folder, capture_output=True, text=True, check=False
        )
        assert run.returncode == 0, run.stdout + run.stderr
        return json.loads(Path(folder, "r").read_text())
