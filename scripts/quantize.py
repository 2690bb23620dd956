#!/usr/bin/env python3
"""Calibrates an exported model on sample inputs, and writes it with int8 products in the QDQ form, which TensorRT,
OpenVINO and ONNX Runtime read. It needs `pip install onnx onnxruntime`."""

import argparse
import logging
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnxruntime import quantization


class Batches:
    """What the quantiser calls a CalibrationDataReader."""

    def __init__(self, samples: dict[str, Any], size: int = 16) -> None:
        starts = range(0, len(next(iter(samples.values()))), size)
        self._batches: Iterator[Any] = ({name: x[at : at + size] for name, x in samples.items()} for at in starts)

    def get_next(self) -> Any:
        return next(self._batches, None)


def quantize(source: Path, samples: dict[str, Any], target: Path, *, unsigned: bool) -> None:
    graph = onnx.load(source, load_external_data=False).graph
    # TensorRT takes only int8 around zero, and biases in float.
    options: dict[str, Any] = {"ActivationSymmetric": not unsigned, "WeightSymmetric": True, "QuantizeBias": unsigned}
    types, left_out = ["Conv", "Gemm", "Add", "Relu", "MaxPool"], []
    if not any(node.op_type == "Conv" for node in graph.node):
        # A transformer's residual stream has outliers that int8 cannot hold, so only the layers' inputs are rounded.
        weights = {tensor.name for tensor in graph.initializer}
        types = options["OpTypesToExcludeOutputQuantization"] = ["MatMul", "Gemm"]
        left_out = [node.name for node in graph.node if node.op_type in types and node.input[1] not in weights]
    inputs = {}
    for port in graph.input:
        if port.name not in samples:
            sys.exit(f"quantize.py: the samples have no array '{port.name}', only: {', '.join(samples)}")
        inputs[port.name] = samples[port.name].astype(
            onnx.helper.tensor_dtype_to_np_dtype(port.type.tensor_type.elem_type)
        )
    quantization.quantize_static(
        source,
        target,
        Batches(inputs),
        quant_format=quantization.QuantFormat.QDQ,
        op_types_to_quantize=types,
        nodes_to_exclude=left_out,
        activation_type=quantization.QuantType.QUInt8 if unsigned else quantization.QuantType.QInt8,
        per_channel=True,
        reduce_range=True,  # Without VNNI, x86 adds pairs of products in 16 bits, which 8-bit weights overflow.
        extra_options=options,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="the file of --export")
    parser.add_argument("samples", type=Path, help="an .npz file with an array of a few hundred samples for each input")
    parser.add_argument("output", type=Path)
    parser.add_argument("--unsigned", action="store_true", help="uint8 activations: for ONNX Runtime, not for TensorRT")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)  # It advises a pre-processing that the export has done.
    quantize(arguments.model, dict(np.load(arguments.samples)), arguments.output, unsigned=arguments.unsigned)
