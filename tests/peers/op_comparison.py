"""Runs one case here and in PyTorch, and finds the elements that differ.

An element agrees if it is near what PyTorch computes from the same inputs in float64, or else in the case's own type
(or in float32 for a 16-bit type), where an intermediate value may overflow just as ours does. Shapes and types are
those of PyTorch's results in the case's own type."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import torch
from op_cases import Case
from op_runner import ours

OUR_NAMES = {"self_attn.": "attention.", "in_proj_": "qkv.", "out_proj": "out", "linear1": "up", "linear2": "down"}

# Tolerances in units of the type's epsilon: for float32 and float64, and for the 16-bit types, which compute in
# float32 and so should round only once. A gradient is at least "summed", as broadcasts and repeats add terms up.
UNITS = {"copied": (0, 0), "pointwise": (8, 1), "summed": (16, 2), "chained": (64, 8), "angles": (2048, 2)}


@dataclass
class Mismatch:
    case: Case
    name: str  # "out.0" for a value. The name of an input or a parameter stands for its gradient.
    ours: torch.Tensor
    theirs: torch.Tensor
    wrong: torch.Tensor  # True where they differ. A rule that explains an element clears it.
    outputs: dict  # All of PyTorch's results, by name.
    is_near: Callable  # Where ours is within the tolerance of a tensor, to which a larger floor may be given.
    rerun: Callable  # PyTorch's result in float64 after a function is applied to each floating input.
    our_outputs: dict

    @property
    def is_gradient(self):
        return not self.name.startswith("out.")


class Unlike(Exception):
    """The results differ in their names, shapes or types."""


def is_real(x):
    return isinstance(x, torch.Tensor) and x.is_floating_point()


def state_of(layer):
    state = {}
    for name, tensor in layer.state_dict(keep_vars=True).items() if layer else ():
        for theirs, own in OUR_NAMES.items():
            name = name.replace(theirs, own)
        if name != "num_batches_tracked":
            state[f"state.{name}"] = tensor
    return state


def in_pytorch(case, seeds, draw, least=None):
    """The results by name, with floating inputs widened to the type `least`. It draws the `seeds` that are missing."""

    def leaf(x):
        return x.to(torch.promote_types(x.dtype, least or x.dtype), copy=True).requires_grad_(case.differentiable)

    inputs = [leaf(x) if is_real(x) else x for x in case.inputs]
    layer = copy.deepcopy(case.layer).to(least or draw.dtype) if case.layer else None
    outputs = case.reference(layer, *inputs) if layer else case.reference(*inputs)
    results = {}
    for i, output in enumerate(outputs if isinstance(outputs, tuple) else [outputs]):
        results[f"out.{i}"] = output.detach().to(torch.uint8 if output.dtype == torch.bool else output.dtype)
        if output.requires_grad:
            if f"seed.{i}" not in seeds:
                seeds[f"seed.{i}"] = draw.layout(draw.values(*output.shape, dtype=output.dtype), may_repeat=True)
            output.backward(seeds[f"seed.{i}"][0].to(output.dtype), retain_graph=True)
    for name, x in {str(i): x for i, x in enumerate(inputs) if is_real(x) and x.requires_grad}.items():
        results[name] = torch.zeros_like(x) if x.grad is None else x.grad
    for name, x in state_of(layer).items():
        results[name] = (torch.zeros_like(x) if x.grad is None else x.grad) if x.requires_grad else x
    return results


def near(mine, theirs, kind, coarsest, floor):
    """`floor` is the size of the terms that an element was summed from, where that is more than its own."""
    if not mine.is_floating_point():
        return mine == theirs
    rounded, limits = theirs.to(mine.dtype), torch.finfo(coarsest)
    same = (mine == rounded) | (mine.isnan() & rounded.isnan())
    units = UNITS[kind][limits.bits == 16]
    # Below the least normal number, the steps no longer shrink.
    allowed = units * limits.eps * (theirs.double().abs() + floor + limits.tiny)
    return same | (theirs.isfinite() & ((mine.double() - theirs.double()).abs() <= allowed))


def floor_of(exact):
    """The largest element that no extreme value has inflated, and at least 1, which is the size of the inputs."""
    sizes = exact.double().abs()
    return float(torch.cat([sizes[sizes < 1000], torch.ones(1)]).max())


def compare(case, draw):
    """The mismatches, and the number of tensors compared."""
    layouts, seeds = {}, {}
    case.inputs = list(case.inputs)
    for i, x in enumerate(case.inputs):
        if isinstance(x, torch.Tensor):
            may_repeat = x.dtype == draw.dtype and x.is_floating_point() and not case.options.get("in_place")
            case.inputs[i], layouts[str(i)] = draw.layout(x, may_repeat)
    layouts |= {name: draw.layout(x)[1] for name, x in case.options.items() if isinstance(x, torch.Tensor)}
    case.layer = case.layer and copy.deepcopy(case.layer).to(draw.dtype)
    native = in_pytorch(case, seeds, draw)
    exact = in_pytorch(case, seeds, draw, torch.float64)
    arguments = {str(i): x for i, x in enumerate(case.inputs)} | case.options | state_of(case.layer)
    arguments |= {name: seed for name, (seed, _) in seeds.items()}
    layouts |= {name: layout for name, (_, layout) in seeds.items()}
    results = ours.run(case.op, arguments, layouts, [name for name in native if name.isdigit()])
    forms = [{name: (x.dtype, list(x.shape)) for name, x in each.items()} for each in (results, native)]
    if forms[0] != forms[1]:
        raise Unlike(f"we give {forms[0]}, and PyTorch {forms[1]}")

    def rerun(name, change, silenced=None):
        inputs = [change(x.double()) if is_real(x) else x for x in case.inputs]
        own = seeds if silenced is None else {"seed.0": (seeds["seed.0"][0].masked_fill(silenced, 0), {})}
        return in_pytorch(replace(case, inputs=inputs), own, draw, torch.float64)[name]

    mismatches, single = [], None
    for name, mine in results.items():
        is_value = name.startswith("out.")
        kind = case.kind if is_value or case.kind not in ("copied", "pointwise") else "summed"
        types = [x.dtype for x in (mine, results["out.0"]) if is_real(x)]
        coarsest = max(types, key=lambda t: torch.finfo(t).eps, default=None)
        floor = 0 if kind in ("copied", "pointwise") else floor_of(exact[name])
        is_near = partial(near, mine, kind=kind, coarsest=coarsest, floor=floor)
        wrong = ~(is_near(exact[name]) | is_near(native[name]))
        if wrong.any() and draw.dtype.itemsize == 2:
            single = single or in_pytorch(case, seeds, draw, torch.float32)
            wrong &= ~is_near(single[name])
        if wrong.any():
            mismatches.append(
                Mismatch(case, name, mine, exact[name], wrong, exact, is_near, partial(rerun, name), results)
            )
    return mismatches, len(results)
