#!/usr/bin/env python3
"""Every public op and layer against PyTorch: values, gradients and types, on seeded random shapes, layouts in memory
and types, with extreme values mixed in. It fails on a difference that no rule in op_differences.py explains, on a rule
that explains nothing, and on an op or an option in the headers that has no case.

Usage: check_ops.py [OP ...]. With names, it runs only those ops, and prints every difference."""

import re
import sys
import warnings
from collections import Counter, defaultdict
from pathlib import Path

import op_cases_layers  # noqa: F401 (importing a file of cases registers them)
import torch
from op_cases import FAMILIES, Draw
from op_comparison import Unlike, compare
from op_differences import RULES
from op_runner import Crashed, Refused, type_name

ROUNDS = 24  # For each type. One in three has no extreme values.
HEADERS = Path("imperative/include/paddle_dp")
# What the headers declare, but has no result of its own to compare.
WITHOUT_CASE = {"Conv", "ConvTranspose", "OpLayer", "Recurrent", "Layer", "deviation"}


def declared():
    """The names of the ops, of the layers, and of their options."""
    paths = [*HEADERS.glob("ops/*.h"), *HEADERS.glob("nn/*.h"), HEADERS / "loss.h", HEADERS / "sequence.h"]
    text = re.sub(r" *//.*", "", "\n".join(path.read_text() for path in paths))
    names = set(re.findall(r"^(?:inline )?[\w:<>]+&? (operator[^(]+|\w+)\(", text, re.M))
    names |= set(re.findall(r"^using (\w+)(?<!Options) =", text, re.M))
    for name, base, body in re.findall(r"^(?:class|struct) (\w+)([^;{\n]*)\{(.*?)^\};", text, re.M | re.S):
        if name.endswith("Options"):
            names |= set(re.findall(r"(\w+)(?:\)\(.*\))?(?:\{\}| = .*)?;", body))
        elif "operator()" in body or re.search("Module|Recurrent", base):
            names.add(name)
    return names


def cases(only):
    for make, types in FAMILIES:
        for dtype in types:
            for turn in range(ROUNDS):
                name = f"{make.__name__} {type_name(dtype)} {turn}"
                for i, case in enumerate(list(make(Draw(name, dtype)))):
                    if only and case.op not in only:
                        continue
                    draw = Draw(f"{name} {i}", dtype)
                    if turn % 3:
                        draw.mix_in_extremes(case)
                    yield name, case, draw


def brief(x):
    return f"{type_name(x.dtype)}{list(x.shape)}" if isinstance(x, torch.Tensor) else x


def faults_of(case, draw, counts, explained):
    try:
        mismatches, tensors = compare(case, draw)
    except (Refused, Crashed, Unlike) as error:
        return [f"{type(error).__name__}: {error}"]
    counts["tensors"] += tensors
    faults, used = [], set()
    for each in mismatches:
        for rule in (rule for rule in RULES if rule.applies_to(case)):
            if each.wrong.any() and (excused := each.wrong & rule.covers(each)).any():
                used.add(rule.name)
                each.wrong &= ~excused
        if each.wrong.any():
            at = tuple(each.wrong.nonzero()[0].tolist())
            faults.append(
                f"{each.name}{list(at)} is {each.ours[at].item()}, not {each.theirs[at].item()} "
                f"({int(each.wrong.sum())} of {each.wrong.numel()})"
            )
    explained.update(used)
    counts["explained"] += bool(used) and not faults
    return faults


def main(only):
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    torch.backends.mkldnn.enabled = False  # Its kernels, and so the results, would depend on the processor.
    counts, explained, failures, covered = Counter(), Counter(), defaultdict(list), set()
    for name, case, draw in cases(only):
        counts["cases"] += 1
        options = {key: brief(value) for key, value in case.options.items() if value is not None}
        covered |= {case.op, *options}
        if faults := faults_of(case, draw, counts, explained):
            inputs = [brief(x) for x in case.inputs]
            failures[case.op].append(f"{name}, {case.extreme}: {'; '.join(faults[:2])}, for {inputs} {options}")
    for op, lines in failures.items():
        print(f"DIFFERS: {op}, in {len(lines)} cases", *lines[: None if only else 3], sep="\n  ")
    for rule in RULES:
        print(f"{explained[rule.name]:5} cases: {rule.name}")
    untried = [] if only else sorted(declared() - covered - WITHOUT_CASE)
    stale = [] if only else [rule.name for rule in RULES if not explained[rule.name]]
    for label, names in (("NO CASE", untried), ("EXPLAINS NOTHING", stale)):
        if names:
            print(f"{label}: {', '.join(names)}")
    differ = sum(map(len, failures.values()))
    agree = counts["cases"] - counts["explained"] - differ
    print(
        f"{counts['cases']} cases, {counts['tensors']} tensors: {agree} agree, "
        f"{counts['explained']} differ as explained, {differ} differ otherwise"
    )
    return 1 if failures or untried or stale or not counts["cases"] else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
