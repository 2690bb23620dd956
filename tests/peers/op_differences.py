"""Where our ops may differ from PyTorch's, and why. Each rule names its ops and the extreme values that it is for, and
returns the elements of a mismatch that it explains. Other meanings of an op are in the references of its cases."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass

import torch

RULES = []
NOT_FINITE = ("nan", "inf", "-inf")
CONVOLUTIONS = "conv(transpose)?[123]d"
NORMS = "(layer|rms|group|instance|batch)norm"
ATTENTION = "attention|multiheadattention|transformerblock"
LOSSES = ".*loss|.*crossentropy.*|kldivergence"


@dataclass
class Rule:
    name: str
    ops: str  # A pattern for names in lower case and without underscores, so that it fits an op and its layer.
    extremes: tuple | None
    covers: Callable

    def applies_to(self, case):
        is_named = re.fullmatch(self.ops, case.op.lower().replace("_", ""))
        return is_named and (self.extremes is None or case.extreme in self.extremes)


def rule(ops, extremes=None):
    def register(covers):
        RULES.append(Rule(covers.__name__.replace("_", " "), ops, extremes, covers))

    return register


def largest_input(m):
    return max(float(x.abs().max()) for x in m.case.inputs if isinstance(x, torch.Tensor) and x.numel())


def largest_square_root(m):
    """Of the type that the op computes in."""
    return math.sqrt(torch.finfo(torch.promote_types(m.ours.dtype, torch.float32)).max)


@rule(
    f"silu|gelu.*|softmax|logsoftmax|product|interpolate|{LOSSES}|{CONVOLUTIONS}|{ATTENTION}",
    NOT_FINITE,
)
def we_give_the_limit_where_PyTorch_gives_NaN(m):
    """PyTorch multiplies 0 by infinity or NaN: a gate that is shut, a convolution's padding, a hidden key. Our result
    must be PyTorch's own for a vast number in place of infinity, and for one of either sign in place of NaN."""
    agrees = m.theirs.isnan() & ~m.ours.isnan()
    for vast in (1e60, -1e60):
        limit = m.rerun(lambda x, vast=vast: x.nan_to_num(vast, 1e60, -1e60))
        limit = torch.where(limit.abs() > 1e40, limit * math.inf, limit)
        agrees &= m.is_near(limit)
    return agrees


@rule("softmax|logsoftmax|logsumexp", ("-inf",))
def all_terms_are_masked(m):
    """ops.md: all then get probability 0. A log-probability passes its gradient on, as any masked one does."""
    is_masked = (m.case.inputs[0] == -math.inf).all(m.case.options["axis"], True)
    if m.case.op != "log_softmax":
        return is_masked & (m.ours == 0)
    return is_masked & (m.ours.isfinite() if m.is_gradient else m.ours == -math.inf)


@rule(LOSSES)
def the_mean_of_no_losses_is_0(m):
    """loss.h: a rank may have no samples, or only ignored ones. PyTorch divides 0 by 0."""
    labels, ignored = m.case.inputs[1], m.case.options.get("ignored_label")
    is_none = labels.numel() == 0 or (ignored is not None and bool((labels == ignored).all()))
    return m.theirs.isnan() & (m.ours == 0) & is_none


@rule("sign|abs|l1loss", ("nan",))
def the_sign_of_NaN_is_NaN(m):
    """ops.md: NaN stays. PyTorch's sign gives 0, and so does its gradient of abs."""
    return sum(x.isnan() for x in m.case.inputs).bool() & m.ours.isnan()


@rule("clamp", ("nan",))
def a_NaN_that_passes_a_clamp_gets_the_gradient(m):
    """As in both libraries' relu. PyTorch's clamp gives it to no operand, or to the upper bound if that is lower."""
    return m.is_gradient and m.outputs["out.0"].isnan().sum_to_size(m.ours.shape) > 0


@rule("batchnorm", (*NOT_FINITE, "huge"))
def a_bad_batch_leaves_the_running_statistics_alone(m):
    """migrating.md: in a channel whose statistics float32 cannot hold."""
    if "running" not in m.name:
        return False
    x = m.case.inputs[0].double().transpose(0, 1).flatten(1)
    is_bad = ~(x.var(1) + x.mean(1).abs() < torch.finfo(torch.float32).max)
    return is_bad & (m.ours == getattr(m.case.layer, m.name.removeprefix("state.")))


@rule("variance")
def a_variance_that_is_not_finite_has_NaN_gradients(m):
    """With an infinite term, or no degrees of freedom left. PyTorch gives a mix of 0, infinity and NaN."""
    if not m.is_gradient:
        return False
    kept = m.case.inputs[0].sum(m.case.options["axes"], True).shape
    return ~m.outputs["out.0"].isfinite().reshape(kept) & m.ours.isnan()


@rule("pow", ("-inf",))
def a_power_of_minus_infinity_follows_C(m):
    """PyTorch takes a square root for the exponents 0.5 and -0.5, which gives NaN."""
    exponent = m.case.options["exponent"] - m.is_gradient
    is_expected = m.ours.abs() == math.pow(-math.inf, exponent)
    return (m.case.inputs[0] == -math.inf) & is_expected & (abs(exponent) == 0.5)


@rule("gelu|gelutanh")
def the_negative_tail_of_GELU_cancels(m):
    """x * (1 + erf) / 2, in both libraries, and PyTorch's 1 + tanh, are exact only to an epsilon of x / 2 there."""
    x = m.case.inputs[0].double()
    epsilon = torch.finfo(torch.promote_types(m.ours.dtype, torch.float32)).eps
    return (x < 0) & x.isfinite() & ((m.ours - m.theirs).abs() <= 2 * epsilon * x.abs().clamp(max=10))


@rule("softplus", ("large",))
def a_subnormal_result_is_0(m):
    """Our vectorised exponential stops at the least normal number."""
    return (m.ours == 0) & (m.theirs.abs() < torch.finfo(torch.float32).tiny)


@rule("operator/", ("tiny",))
def zero_over_a_tiny_divisor_has_the_gradient_0(m):
    """For a number over a tensor, PyTorch squares the reciprocal, which overflows, and multiplies that by 0."""
    return m.theirs.isnan() & (m.ours == 0) & (isinstance(m.case.inputs[0], int) and m.case.inputs[0] == 0)


@rule(NORMS, ("inf", "-inf"))
def an_infinite_weight_gives_infinity_in_one_and_NaN_in_the_other(m):
    """That depends on whether the weight is multiplied in before or after the mean is subtracted."""
    return ~m.ours.isfinite() & ~m.theirs.isfinite() & bool(m.case.inputs[0].isfinite().all())


@rule(NORMS, ("huge",))
def the_squares_in_a_norm_overflow(m):
    """Both libraries then give the bias, or NaN, for the values that share those statistics."""
    x, op = m.case.inputs[0], m.case.op.lower()
    is_over = x.double().abs() > largest_square_root(m) / 2
    if m.name not in ("out.0", "0"):
        return bool(is_over.any()) and m.name in ("1", "state.weight", "state.bias")
    if op.startswith(("layer", "rms")):
        return is_over.any(-1, True)
    if op.startswith("batch"):
        return is_over.any([0, *range(2, x.dim())], True)
    groups = is_over.reshape(len(x), m.case.options.get("groups", x.shape[1]), -1)
    return groups.any(-1, True).expand(groups.shape).reshape(x.shape)


@rule(f"product|embeddingbag|instancenorm|groupnorm|{ATTENTION}", ("huge",))
def a_partial_result_overflows_in_only_one(m):
    """The order of the terms and factors decides that. The finite one is not always ours."""
    return (~m.ours.isfinite() | ~m.theirs.isfinite()) & (largest_input(m) > largest_square_root(m))


@rule(f"{CONVOLUTIONS}|{NORMS}|{ATTENTION}|sequential", ("large", "huge"))
def large_terms_cancel(m):
    """The usual tolerance then applies to the size of the terms. That is the largest input, or among huge results the
    largest that is within 1,000 times the element's own size."""
    if m.case.extreme == "large":
        return m.is_near(m.theirs, floor=largest_input(m))
    sizes = m.theirs.nan_to_num(0, 0, 0).abs().contiguous()
    ascending = sizes.flatten().sort().values
    return m.is_near(m.theirs, floor=ascending[torch.searchsorted(ascending, sizes * 1000, right=True) - 1])


@rule(CONVOLUTIONS, NOT_FINITE)
def a_ReLU_is_shut_where_only_PyTorch_has_NaN(m):
    """The consequence of the limit above: PyTorch's NaN lets a gradient through, and our 0 does not."""
    if not m.is_gradient or m.case.options.get("activation") != "relu":
        return False
    return m.is_near(m.rerun(lambda x: x, silenced=m.outputs["out.0"].isnan() & (m.our_outputs["out.0"] == 0)))


@rule("attention", ("inf", "-inf"))
def a_query_whose_visible_scores_are_all_masked_gives_zeros(m):
    """PyTorch agrees, unless it adds a causal mask's minus infinity to a hidden score of infinity."""
    options, (q, k, _) = m.case.options, m.case.inputs
    if not options["causal"]:
        return False
    scores = q.double() @ k.double().repeat_interleave(q.shape[-3] // k.shape[-3], -3).mT
    queries = options["offsets"].diff().tolist() if "offsets" in options else [q.shape[-2]]
    keys = queries if "offsets" in options else [k.shape[-2]]
    keys = keys if options.get("key_offsets") is None else options["key_offsets"].diff().tolist()
    blocks = (torch.ones(a, b).tril((b - a) * options["cached"]) for a, b in zip(queries, keys, strict=True))
    is_blind = ((scores == -math.inf) | (torch.block_diag(*blocks) == 0)).all(-1, True)
    if m.name in ("out.0", "0"):
        return is_blind & (m.ours == 0)
    is_read = is_blind.reshape(*k.shape[:-2], -1, 1).any(-2, True)
    return is_read & m.theirs.isnan() & m.ours.isfinite()


@rule("crossentropy", ("inf", "-inf"))
def a_soft_label_of_0_for_an_impossible_class_has_the_gradient_0(m):
    """ops.md: a term of minus infinity gets the gradient 0."""
    return m.name == "1" and (m.case.inputs[1] == 0) & (m.ours == 0) & ~m.theirs.isfinite()


@rule("instancenorm|batchnorm")
def PyTorchs_norm_of_equal_values_is_inexact(m):
    """It scales them by 1 / sqrt(epsilon) before it subtracts their mean. We must give what it gives for zeros."""
    x = m.case.inputs[0]
    axes = [0] * (m.case.op == "BatchNorm") + list(range(2, x.dim()))
    if "running" in m.name or not x.numel() or not x.amax(axes).equal(x.amin(axes)):
        return False
    return m.is_near(m.rerun(lambda each: each * 0 if each.dim() > 1 else each))


@rule("gelutanh", ("huge",))
def the_cube_in_PyTorchs_GELU_overflows(m):
    return m.theirs.isnan() & m.is_near(m.rerun(lambda x: x.clamp(-1e60, 1e60)))
