#!/usr/bin/env python3
"""Our ops against the node tests that the `onnx` package generates, with each test's own tolerance.

A test agrees, is refused (by the library, or for a type, an attribute or an output that we lack), has no counterpart,
or differs. It fails if one differs that DIFFERENCES does not explain, or if one that is listed there no longer does.

Usage: check_onnx_nodes.py [--refused], which also lists why each was refused."""

import inspect
import sys
import warnings
from collections import Counter

import numpy as np
import onnx
import onnx_mapping_networks  # noqa: F401 (importing it registers its operators)
import torch
from onnx.backend.test.case.node import collect_testcases
from onnx_mapping import OPERATORS, need
from op_runner import TYPES, Refused

DIFFERENCES = {
    "The test's tolerance of 0.001 leaves no room for another rounding in 16 bits, and we keep the scores in float32": [
        "attention_3d_causal_bf16",
        "attention_4d_attn_mask_causal_bf16",
        "attention_4d_causal_bf16",
        "attention_4d_causal_fp16",
    ],
    "The running variance is the unbiased one, as in PyTorch": [
        "batchnorm_epsilon_training_mode",
        "batchnorm_example_training_mode",
    ],
    "Integers are summed as int64, as in PyTorch": ["cumsum_2d_int32"],
    "Dividing integers gives float32, as in PyTorch": ["div_int32_trunc", "div_uint8"],
    "A real exponent gives float32, as in PyTorch": ["pow_types_int32_float32", "pow_types_int64_float32"],
    "A loss is float32 for 16-bit inputs": ["sce_small_loss_float16_mean", "sce_small_loss_float16_sum"],
    "As in PyTorch, the sum of exponentials is rounded before its logarithm, so a result below epsilon is lost": [
        *(f"logsoftmax_small_log_probability_float{bits}_axis_{axis}" for bits in (32, 64) for axis in (0, 1, -1)),
        *(f"sce_small_loss_float{bits}_{reduction}" for bits in (32, 64) for reduction in ("sum", "mean")),
    ],
    "An axis resized to 1 is read at its centre, as in PyTorch, where ONNX reads its start": [
        "resize_downsample_sizes_linear_pytorch_half_pixel"
    ],
}


def as_tensor(value):
    if isinstance(value, onnx.TensorProto):
        value = onnx.numpy_helper.to_array(value)
    need(isinstance(value, np.ndarray | np.generic), "sequences and optional values")
    name = value.dtype.name
    if name not in (*TYPES, "bool"):
        raise Refused(f"no type {name}")
    tensor = torch.from_numpy(np.array(value, np.float32 if name == "bfloat16" else None))
    return tensor.to(TYPES.get(name, torch.uint8))


def run(node, inputs):
    """Our results for the outputs that the node names."""
    function, given = OPERATORS[node.op_type], iter(inputs)
    arguments = [next(given) if name else None for name in node.input]
    attributes = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
    attributes = {name: value.decode() if isinstance(value, bytes) else value for name, value in attributes.items()}
    signature = inspect.signature(function)
    if "outputs" in signature.parameters:
        attributes["outputs"] = len(node.output)
    try:
        signature.bind(*arguments, **attributes)
    except TypeError as error:
        raise Refused(f"no such input or attribute: {error}") from None
    results = function(*arguments, **attributes)
    results = results if isinstance(results, list) else [results]
    # The statistics that a layer norm keeps for its gradient are not public. Its result is still compared.
    wanted = [i for i, name in enumerate(node.output) if name and (i == 0 or node.op_type != "LayerNormalization")]
    need(max(wanted) < len(results), "a further output")
    return [results[i] for i in wanted]


def difference(test):
    """How our results differ from those expected, or None."""
    for inputs, outputs in test.data_sets:
        expected = [as_tensor(x) for x in outputs]
        for mine, theirs in zip(run(test.model.graph.node[0], [as_tensor(x) for x in inputs]), expected, strict=False):
            if (mine.dtype, mine.shape) != (theirs.dtype, theirs.shape):
                return f"{mine.dtype}{list(mine.shape)}, not {theirs.dtype}{list(theirs.shape)}"
            wrong = mine != theirs
            if mine.is_floating_point():
                wrong = ~torch.isclose(mine.double(), theirs.double(), test.rtol, test.atol, equal_nan=True)
            if wrong.any():
                return f"{mine[wrong][0].item()}, not {theirs[wrong][0].item()} ({int(wrong.sum())} of {wrong.numel()})"
    return None


def main():
    warnings.simplefilter("ignore")
    np.random.seed(0)
    counts, differing = Counter(), {}
    for test in collect_testcases(None):
        nodes, name = test.model.graph.node, test.name.removeprefix("test_")
        if "_expanded" in name:  # Another test again, as a graph of simpler operators.
            counts["expanded"] += 1
        elif len(nodes) != 1 or nodes[0].op_type not in OPERATORS:
            counts["no counterpart"] += 1
        else:
            try:
                if found := difference(test):
                    differing[name] = found
                counts["differ" if found else "agree"] += 1
            except Refused as reason:
                counts["refused"] += 1
                if "--refused" in sys.argv:
                    print(f"refused: {name}: {reason}")
    reasons = {name: reason for reason, names in DIFFERENCES.items() for name in names}
    for name, found in differing.items():
        print(f"{name}: {found}. {reasons.get(name, 'UNEXPLAINED')}")
    for name in reasons.keys() - differing.keys():
        print(f"{name}: STALE, as it does not differ")
    totals = ", ".join(f"{counts[kind]} {kind}" for kind in ("agree", "refused", "no counterpart", "differ"))
    print(f"onnx {onnx.__version__}: {totals}; {counts['expanded']} expanded copies left out")
    return 0 if reasons.keys() == differing.keys() and counts["agree"] else 1


if __name__ == "__main__":
    sys.exit(main())
