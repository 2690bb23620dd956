#!/usr/bin/env python3
"""TensorBoard reads our curves, and sees no fork where a run has resumed from an older checkpoint."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from our_programs import BIN, train
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator
from tensorboard.util.tensor_util import make_ndarray


def read_curves(folder: Path) -> dict[str, list[tuple[int, float]]]:
    events = EventAccumulator(str(folder), size_guidance={"tensors": 0})
    events.Reload()
    return {
        tag: [(event.step, make_ndarray(event.tensor_proto).item()) for event in events.Tensors(tag)]
        for tag in events.PluginTagToContent("scalars")
    }


def check_resumed_run(scratch: Path) -> None:
    flags = ("--amp", "fp16", "--lr", 0.002, "--tensorboard", scratch / "resumed", "--checkpoint-dir")
    first = train(2, "train-mnist", *flags, scratch / "saved", "--steps", 10)
    shutil.copytree(scratch / "saved", scratch / "older")
    train(2, "train-mnist", *flags, scratch / "saved", "--steps", 30)
    last = train(1, "train-mnist", *flags, scratch / "older", "--steps", 20)
    curves = read_curves(scratch / "resumed")
    assert curves["train/loss"] == list(enumerate(np.float32(first["losses"] + last["losses"]), 1))
    assert curves["train/learning_rate"] == [(step, np.float32(0.002)) for step in range(1, 21)]
    assert curves["train/loss_scale"][-1] == (20, last["loss_scale"])
    assert len(curves["train/samples_per_second"]) == 20
    assert curves["test/accuracy"][1:] == [(20, np.float32(last["metrics"]["accuracy"]))]
    print(f"TensorBoard reads {len(curves)} curves of three runs, with each of 20 steps once")


def check_awkward_name(scratch: Path) -> None:
    subprocess.run([BIN / "../tests/bin/observed_rank", "fit", "1"], cwd=scratch, check=True, capture_output=True)
    assert read_curves(scratch / "curves")['epoch/"a\\b" </script>\n\ufffd é'] == [(4, 0.5)]
    print("a name with quotes, markup and a byte that is not UTF-8 stays text")


with tempfile.TemporaryDirectory() as scratch_folder:
    check_resumed_run(Path(scratch_folder))
    check_awkward_name(Path(scratch_folder))
