#!/usr/bin/env python3
"""Exported files pass ONNX's checker, and ONNX Runtime and OpenVINO give our outputs, at sizes that were not traced.
Arguments choose among the parts; by default all run."""

import csv
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from hub import DISTILGPT2, MINILM, RESNET18, SMOLLM2, download
from our_programs import BIN, train
from PIL import Image
from safetensors.numpy import load_file, save_file
from tokenizers import Tokenizer

sys.modules["openvino_telemetry"] = None  # OpenVINO then reports nothing to its makers.
import openvino  # noqa: E402

ORIGINALS = BIN.parent / "tests/bin/run_originals"
rng = np.random.default_rng(0)
onnxruntime.set_default_logger_severity(3)


def session_of(file):
    onnx.checker.check_model(file, full_check=True)
    return onnxruntime.InferenceSession(file)


def run(session, tensors):
    return session.run(None, {port.name: tensors[port.name] for port in session.get_inputs()})


def difference(got, ours):
    """In units of the output's scale."""
    assert got.shape == ours.shape, (got.shape, ours.shape)
    finite = np.isfinite(ours)
    assert np.array_equal(got[~finite], ours[~finite], equal_nan=True)
    got, ours = got[finite].astype(float), ours[finite].astype(float)
    return np.abs(got - ours).max(initial=0) / max(np.abs(ours).max(initial=0), 1e-30)


def expect(name, differences):
    print(f"{name}: " + ", ".join(f"{engine} {value:.1e}" for engine, value in differences.items()), flush=True)
    assert all(value < 1e-4 for value in differences.values())


def compare(name, file, inputs, ours, part=lambda output: output):
    compiled = openvino.Core().compile_model(file, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    outputs = {"ONNX Runtime": run(session_of(file), inputs)[0]}
    outputs["OpenVINO"] = compiled(
        {name: inputs[name] for port in compiled.inputs for name in port.names & set(inputs)}
    )[0]
    expect(name, {engine: difference(part(output), ours) for engine, output in outputs.items()})


def original(folder, kind, model, inputs):
    save_file(inputs, folder / "inputs")
    subprocess.run([ORIGINALS, kind, model, folder / "inputs", folder / "outputs"], check=True)
    return load_file(folder / "outputs")["output"]


def metadata_of(file):
    return onnxruntime.InferenceSession(file).get_modelmeta().custom_metadata_map


def ops(folder):
    refusals = subprocess.check_output([ORIGINALS, "ops", folder], text=True).splitlines()
    files, wrong, largest = sorted(folder.glob("*.onnx")), [], 0
    for file in files:
        tensors = load_file(file.with_suffix(".safetensors"))
        try:
            output = run(session_of(file), tensors)[0]
            largest = max(largest, error := difference(output, tensors["output"]))
            assert error < 1e-4 and output.dtype == tensors["output"].dtype, error
        except Exception as failure:
            wrong.append(f"{file.stem}: {failure!r:.300}")
    # These vary a window, a head's width or a constant mask's shape.
    fixed = ("conv_transpose1d-axis2", "conv_transpose3d-axis2", "masked_select-axis0", "causal_self_attention-axis2")
    fixed += ("packed_attention-axis0", "packed_attention-axis2", "lowest_mask-axis2")
    # These take only even sizes.
    fixed += ("rotary-axis3", "conv_transpose2d-axis1", "group_norm-axis1", "grouped_attention-axis1")
    fixed += ("window_attention-axis1", "window_attention-axis3")
    wrong += [line for line in refusals if line.split(":")[0] not in fixed]
    assert not wrong, "\n".join(wrong)
    dynamic = sum("-axis" in file.stem for file in files)
    expect(f"{len(files) - dynamic} cases of ops, and {dynamic} with a dynamic axis", {"ONNX Runtime": largest})
    assert dynamic > 150


def images(folder):
    trained = ["--steps", 30]
    for name, shape, flags in (
        ("mlp", (28, 28), ["train-mnist", *trained]),
        ("cnn", (28, 28), ["train-mnist", "--model", "cnn", *trained, "--shard-parameters"]),
        ("resnet", (28, 28), ["train-resnet", *trained]),
        ("resnet18", (224, 224, 3), ["train-resnet", "--init", download(RESNET18), "--steps", 0, "--centre-crop", 1]),
    ):
        (pictures := folder / name).mkdir()
        levels = rng.integers(0, 256, (11, *shape), dtype=np.uint8)
        for number, picture in enumerate(levels):
            Image.fromarray(picture).save(pictures / f"{number:02}.png")
        file, lines = folder / f"{name}.onnx", folder / "lines"
        train(2, *flags, "--export", file, "--predict", pictures, "--output", lines, "--logits")
        rows = list(csv.reader(lines.read_text().splitlines()))
        ours = np.array([row[3:] for row in rows], dtype=float)
        pixels = levels.reshape(11, *shape[:2], -1).transpose(0, 3, 1, 2).astype(np.float32, order="C") / 255
        compare(name, file, {"pixels": pixels}, ours)
        assert [json.loads(metadata_of(file)["classes"])[best] for best in ours.argmax(1)] == [row[0] for row in rows]


def unet(folder):
    for command in (["example-make-data"], ["example-unet", "1"]):
        subprocess.run([BIN / command[0], *command[1:]], cwd=folder, check=True, stdout=subprocess.DEVNULL)
    inputs = {"pictures": rng.normal(size=(9, 1, 52, 12)).astype(np.float32)}
    compare("U-Net", folder / "unet.onnx", inputs, original(folder, "unet", folder / "unet.safetensors", inputs))


def compare_decoder(name, folder, model, vocabulary):
    """A prompt with an empty cache, and then single tokens and a run of them with it."""
    ids = rng.integers(0, vocabulary, (3, 31))
    ours, session, logits = original(folder, "language", model, {"input_ids": ids}), session_of(folder / "m.onnx"), []
    cache = {port.name: np.zeros((3, port.shape[1], 0, port.shape[3]), np.float32) for port in session.get_inputs()[1:]}
    for piece in np.split(ids, [17, 18, 19], axis=1):
        first, *present = run(session, {"input_ids": piece, **cache})
        logits.append(first)
        cache = dict(zip(cache, present, strict=True))
    expect(name, {"ONNX Runtime": difference(np.concatenate(logits, 1), ours)})


def decoders(folder):
    (text := folder / "text").write_text("The quick brown fox jumps over the lazy dog. " * 3000)
    out = ["--export", folder / "m.onnx", "--save", f"{folder}/saved/"]
    train(2, "train-gpt", "--data", text, "--steps", 20, "--shard-parameters", *out)
    compare_decoder("gpt, from a sharded job", folder, folder / "saved", 256)
    for name in (DISTILGPT2, SMOLLM2):
        train(1, "train-gpt", "--init", download(name), "--steps", 0, *out[:2])
        compare_decoder(name, folder, download(name), 49000)
    lora = ["--lora", 4, "--lr", 0.01, "--merge-lora", "--steps", 2, "--batch", 2, "--context", 16]
    text.write_text(text.read_text()[:2000])
    train(2, "train-gpt", "--init", download(SMOLLM2), "--data", text, *lora, *out[:3], f"{folder}/merged/")
    compare_decoder("SmolLM2 with LoRA", folder, folder / "merged", 49000)


def small_text_models(folder):
    (text := folder / "text").write_text(" ".join("".join(rng.choice(list("abc"), 4)) for _ in range(60000)))
    file, weights = folder / "m.onnx", folder / "m.safetensors"
    train(2, "train-lstm", "--data", text, "--steps", 20, "--export", file, "--save", weights)
    inputs = {"input_ids": rng.integers(0, 256, (13, 100))}
    compare("lstm", file, inputs, original(folder, "lstm", weights, inputs))
    weights.unlink()
    train(2, "train-word2vec", "--data", text, "--steps", 5, "--subsampling", 0, "--export", file, "--save", weights)
    compare("word2vec", file, {"input_ids": (ids := rng.integers(0, 81, 13))}, load_file(weights)["centre.weight"][ids])
    assert len(metadata_of(file)["words"].split()) == 81


def compare_encoder(name, folder, kind, model):
    """Ours runs the sequences packed, and the file runs them padded."""
    mask = np.arange(40) < (lengths := np.array([40, 1, 17, 5, 33, 8, 21, 2, 13]))[:, None]
    ids, types = rng.integers(5, 30000, mask.shape), rng.integers(0, 2 if "pairs" in name else 1, mask.shape)
    packed = {"ids": ids[mask], "types": types[mask], "offsets": np.cumsum([0, *lengths])}
    inputs = {"input_ids": ids, "attention_mask": mask.astype(np.int64), "token_type_ids": types}
    ours = original(folder, kind, model, packed)
    compare(name, folder / "m.onnx", inputs, ours, lambda output: output if kind == "classify" else output[mask])


def encoders(folder):
    out = ["--export", folder / "m.onnx"]
    train(1, "train-bert", "--init", download(MINILM), "--steps", 0, *out)
    compare_encoder("MiniLM", folder, "hidden", download(MINILM))
    (table := folder / "pairs.csv").write_text("a,b,label\n" + "good,very good,yes\nbad,not good,no\n" * 64)
    for name, columns in ("MiniLM as a classifier", "a"), ("MiniLM on pairs", "a,b"):
        saved = f"{folder}/{columns}/"
        train(2, "train-bert", "--init", download(MINILM), "--data", table, "--text", columns, *out, "--save", saved)
        compare_encoder(name, folder, "classify", saved)
        assert json.loads(metadata_of(folder / "m.onnx")["classes"]) == ["no", "yes"]
    (texts := folder / "texts.txt").write_text("good\n" + "good " * 150 + "bad " * 250 + "\n" + "bad " * 600 + "\n")
    lines = folder / "lines"
    train(1, "train-bert", "--init", folder / "a", *out, "--predict", texts, "--output", lines, "--logits")
    ours = np.array([row[-2:] for row in csv.reader(lines.read_text().splitlines())], dtype=float)
    encoded = Tokenizer.from_file(f"{folder}/a/tokenizer.json").encode_batch(texts.read_text().splitlines())
    inputs = {"input_ids": [text.ids for text in encoded], "attention_mask": [text.attention_mask for text in encoded]}
    compare(
        "MiniLM on long texts, with its saved tokenizer",
        folder / "m.onnx",
        {name: np.array(x) for name, x in inputs.items()},
        ours,
    )
    roberta = download("FacebookAI/roberta-base")
    train(1, "train-bert", "--init", roberta, "--task", "mlm", "--steps", 0, *out)
    compare_encoder("RoBERTa for masked words", folder, "mlm", roberta)


def clicks(folder):
    def row():
        tags = "|".join(f"t{tag}" for tag in rng.integers(0, 30, rng.integers(0, 4)))
        price, time = f"{rng.exponential(50):.2f}" if rng.random() < 0.9 else "", 1.7e9 + rng.integers(0, 1e5)
        return f"{rng.integers(0, 2)},u{rng.integers(0, 3000)},{tags},{price},{time:.0f},{rng.integers(1, 4)}_1\n"

    def compare_with(weights, name):
        subprocess.run([ORIGINALS, "clicks", weights, rows, folder / "outputs"], check=True)
        tensors = load_file(folder / "outputs")
        compare(name, file, tensors, tensors["output"])

    header = "label,user,tags,price,when,place\n"
    (log := folder / "log.csv").write_text(header + "".join(row() for _ in range(3000)))
    (rows := folder / "rows").write_text("".join(row() for _ in range(200)))
    file, weights = folder / "m.onnx", folder / "m.safetensors"
    common = ["--data", log, "--multi", "tags", "--epochs", 2, "--export", file, "--save", weights]
    for flags in (
        ["--numeric", "price", "--ignore", "when"],
        ["--model", "deepfm", "--cvm", "--numeric", "price", "--ignore", "when", "--log-numeric"],
        ["--model", "dlrm", "--cvm", "--export-table", "outside", "--numeric", "price", "--time", "when"],
        ["--numeric", "price", "--time", "when", "--log-numeric"],
        ["--model", "dcn-v2", "--table-rows", 1000, "--ignore", "price,when"],
        ["--ignore", "when", "--cmatch-rank-column", "place", "--multi-task", "1_1,2_1"],
    ):
        train(2, "train-ctr", *common, *flags)
        inputs = [port.name for port in session_of(file).get_inputs()]
        assert (inputs[0] == "rows") == ("outside" in flags) and ("tasks" in inputs) == ("--multi-task" in flags)
        compare_with(weights, f"ctr {' '.join(map(str, flags))}")

    day = ["train-ctr", "--data", log, "--multi", "tags", "--ignore", "when", "--epochs", 1, "--no-holdout"]
    base, delta, weights = folder / "base.safetensors", folder / "day.delta", folder / "later.safetensors"
    train(2, *day, "--checkpoint-dir", folder / "first", "--save", base)
    log.write_text(header + "".join(row() for _ in range(1000)))
    train(2, *day, "--continue-from", folder / "first", "--save-delta", delta)
    train(1, "train-ctr", "--init", base, "--delta", delta, "--steps", 0, "--save", weights)
    train(2, "train-ctr", "--init", base, "--delta", delta, "--export", file)
    compare_with(weights, "ctr from a base and a delta")


def external_data(folder):
    """A decoder whose weights are too large for one protobuf."""
    (text := folder / "text").write_text("The quick brown fox jumps over the lazy dog. " * 10)
    shape = ["--depth", 3, "--width", 4096, "--heads", 32, "--context", 32]
    out = ["--export", folder / "m.onnx", "--save", f"{folder}/saved/"]
    train(1, "train-gpt", "--data", text, *shape, "--steps", 0, *out)
    assert (folder / "m.onnx.data").stat().st_size > 2**31
    compare_decoder("a decoder of 2.4 GB", folder, folder / "saved", 256)


def int8(folder):
    """That the recipe runs, and gives the form that TensorRT needs. scripts/peers/compare_int8.py has its accuracy."""
    ids = rng.integers(1000, 30000, (32, 12))
    pixels = rng.random((32, 1, 28, 28), np.float32)
    for flags, inputs in (
        (["train-resnet", "--steps", 30], {"pixels": pixels}),
        (["train-bert", "--init", download(MINILM), "--steps", 0], {"input_ids": ids, "attention_mask": ids * 0 + 1}),
    ):
        train(2, *flags, "--export", (whole := folder / "m.onnx"))
        np.savez(folder / "samples.npz", **{name: x.astype(np.float64) for name, x in inputs.items()})
        recipe = [sys.executable, "scripts/quantize.py", whole, folder / "samples.npz", small := folder / "q.onnx"]
        subprocess.run(recipe, check=True)
        graph = onnx.load(small).graph
        constants = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
        zero_points = [constants[node.input[2]] for node in graph.node if node.op_type == "DequantizeLinear"]
        assert zero_points and all(zero.dtype == np.int8 and not zero.any() for zero in zero_points)
        exact = run(session_of(whole), inputs)[0].ravel()
        for engine, output in (
            ("ONNX Runtime", run(session_of(small), inputs)[0]),
            ("OpenVINO", openvino.Core().compile_model(small, "CPU")(inputs)[0]),
        ):
            print(
                f"int8 {flags[0]}: {engine} correlates by {(likeness := np.corrcoef(output.ravel(), exact)[0, 1]):.4f}"
            )
            assert likeness > 0.9


for check in (ops, images, unet, small_text_models, encoders, decoders, external_data, clicks, int8):
    if check.__name__ in sys.argv[1:] or len(sys.argv) == 1:
        with tempfile.TemporaryDirectory() as scratch:
            check(Path(scratch))
