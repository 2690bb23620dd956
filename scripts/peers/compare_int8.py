#!/usr/bin/env python3
"""The accuracy and speed of int8 beside float32, for the resnet and sst2 recipes, in ONNX Runtime and OpenVINO.
Usage: compare_int8.py SST2_TRAIN.tsv SST2_DEV.tsv [FOLDER]. A folder keeps the trained models for the next run."""

import csv
import gzip
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import transformers
from hub import MINILM, download
from runs import ROOT, Ratio, launch, report_of

sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # OpenVINO then reports nothing to its makers.
import openvino  # noqa: E402

Inputs = dict[str, Any]
FASHION = Path("/usr/share/datasets/fashion-mnist")
BATCH, CALIBRATION_SAMPLES = 32, 512


def fashion(part: str) -> tuple[Inputs, list[str]]:
    pixels = np.frombuffer(gzip.decompress((FASHION / f"{part}-images-idx3-ubyte.gz").read_bytes())[16:], np.uint8)
    labels = gzip.decompress((FASHION / f"{part}-labels-idx1-ubyte.gz").read_bytes())[8:]
    return {"pixels": pixels.reshape(-1, 1, 28, 28).astype(np.float32) / 255}, list(map(str, labels))


def sentences(path: str) -> tuple[Inputs, list[str]]:
    rows = list(csv.DictReader(Path(path).read_text().splitlines(), delimiter="\t", quoting=csv.QUOTE_NONE))
    tokenizer = transformers.AutoTokenizer.from_pretrained(download(MINILM))
    tokens = tokenizer([row["sentence"] for row in rows], padding=True, truncation=True, max_length=64)
    return {name: np.array(tokens[name]) for name in ("input_ids", "attention_mask")}, [row["label"] for row in rows]


def in_onnx_runtime(file: Path) -> Callable[[Inputs], Any]:
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # Two sessions take turns on the cores.
    session = onnxruntime.InferenceSession(file, options)
    return lambda inputs: session.run(None, inputs)[0]


def in_openvino(file: Path) -> Callable[[Inputs], Any]:
    compiled = openvino.Core().compile_model(file, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    return lambda inputs: compiled(inputs)[0]


def compare(whole: Path, flags: list[str], training: Inputs, test: tuple[Inputs, list[str]]) -> None:
    if not whole.exists():
        report_of([*launch(ROOT / "build/bin", 2, flags[0]), *flags[1:], "--export", str(whole), "--report"])
    samples, small = whole.with_suffix(".npz"), whole.with_suffix(".int8.onnx")
    np.savez(samples, **{name: values[:CALIBRATION_SAMPLES] for name, values in training.items()})
    classes = np.array(json.loads(onnxruntime.InferenceSession(whole).get_modelmeta().custom_metadata_map["classes"]))
    inputs, labels = test
    batches = [{name: x[at : at + BATCH] for name, x in inputs.items()} for at in range(0, len(labels), BATCH)]
    for engine, load, form in (
        ("OpenVINO", in_openvino, []),
        ("ONNX Runtime", in_onnx_runtime, []),
        ("ONNX Runtime, with `--unsigned`", in_onnx_runtime, ["--unsigned"]),
    ):
        subprocess.run([sys.executable, ROOT / "scripts/quantize.py", whole, samples, small, *form], check=True)
        models = load(whole), load(small)
        accuracies = [np.mean(classes[np.concatenate([run(x) for x in batches]).argmax(1)] == labels) for run in models]
        seconds: list[list[float]] = [[], []]
        for batch in batches[:21]:
            for times, run in zip(seconds, models, strict=True):
                start = time.perf_counter()
                run(batch)
                times.append(time.perf_counter() - start)
        scores = f"{accuracies[0]:.4f} | {accuracies[1]:.4f}"
        print(f"| {whole.stem} | {engine} | {scores} | {Ratio.of_rounds(*seconds)} |", flush=True)


with tempfile.TemporaryDirectory() as scratch:
    folder = Path(sys.argv[3] if len(sys.argv) > 3 else scratch).resolve()
    print("| Recipe | Engine | float32 | int8 | Speed-up |\n|---|---|---|---|---|")
    compare(folder / "resnet.onnx", ["train-resnet"], fashion("train")[0], fashion("t10k"))
    tuning = [
        "train-bert",
        "--init",
        download(MINILM),
        "--data",
        str(Path(sys.argv[1]).resolve()),
        "--max-tokens",
        "64",
    ]
    compare(folder / "sst2.onnx", tuning, sentences(sys.argv[1])[0], sentences(sys.argv[2]))
