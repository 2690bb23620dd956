"""Fails if a source includes a header of a layer that it must not know, or a public header, an example or a train
program includes a private one. Also fails if `imperative` knows of ranks, or the executor reaches into its private
state. It first checks that it would notice."""

import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
LIBRARY = ["runtime", "collectives", "imperative", "executor"]
BASE = ["runtime/base", "runtime/include"]
# What a folder may include, besides itself. A file follows the longest of these that holds it.
ALLOWED = {
    "runtime/base": BASE,
    "runtime": [],
    "collectives/rendezvous": BASE,
    "collectives": ["runtime"],
    "bindings/c": ["runtime", "collectives"],
    "bindings/python": ["bindings/c/include"],
    "launcher": [*BASE, "collectives/rendezvous"],
    "imperative": ["runtime"],
    "executor": [
        "runtime",
        "collectives",
        "imperative/include",
        "imperative/autograd/gradient_control.h",
        "imperative/autograd/part_context.h",
        "imperative/optim/gated_update.h",
    ],
    "executor/state": ["runtime", "collectives"],
    "models/datasets": [*LIBRARY, "models/include/paddle_dp/programs/datasets"],
    "models/examples": [f"{layer}/include" for layer in [*LIBRARY, "models/text"]],
    "models/train": [f"{layer}/include" for layer in [*LIBRARY, "models", "models/text"]],
    "models/text/tokenizer": ["runtime", "models/text/include", "models/text/json.h"],
    "models/text/networks": ["runtime", "imperative/include", "models/text/include", "models/text/json.h"],
    "models/examples/xpu_kernels": ["runtime"],
    "models": LIBRARY,
    "tools": [*LIBRARY, "models"],
}
TOP_FOLDERS = {folder.split("/")[0] for folder in ALLOWED}
PUBLIC = {
    str(path.relative_to(ROOT / layer / "include")): path.relative_to(ROOT)
    for layer in [*LIBRARY, "bindings/c", "models", "models/ctr", "models/text"]
    for path in ROOT.glob(f"{layer}/include/paddle_dp/**/*.h")
}


def may_include(source: Path, header: str) -> bool:
    if "include" in source.parts and header not in PUBLIC:
        return source.name == "c_api.h" or not re.search("[./]", header)  # Only the standard library, and DLPack.
    path = PUBLIC.get(header, Path(header))
    if path.parts[0] not in {*TOP_FOLDERS, "tests"}:
        return ".." not in path.parts
    own = max(filter(source.is_relative_to, ALLOWED), key=len)
    return any(map(path.is_relative_to, [own, *ALLOWED[own]]))


for name, forbidden in [
    ("imperative/ops/a.cc", "paddle_dp/collectives.h"),
    ("imperative/ops/a.cc", "../../executor/parallel/replica.h"),
    ("runtime/base/a.cc", "runtime/core/allocator.h"),
    ("launcher/a.cc", "collectives/core/group.h"),
    ("executor/a.cc", "tests/support/process.h"),
    ("executor/sync/a.cc", "imperative/autograd/node.h"),
    ("executor/checkpoint/a.cc", "imperative/optim/optimizer_state.h"),
    ("executor/include/paddle_dp/a.h", "runtime/base/check.h"),
    ("runtime/include/paddle_dp/a.h", "fmt/core.h"),
    ("imperative/include/paddle_dp/ops/a.h", "runtime/base/check.h"),
    ("models/examples/loop/a.cc", "runtime/base/check.h"),
    ("models/train/a.cc", "models/job/report.h"),
]:
    assert not may_include(Path(name), forbidden), f"{name} could include {forbidden}"


def words_of_ranks(code: str) -> list[str]:
    """A tensor's `rank()` is its number of axes. Comments may tell users what a layer does on several ranks."""
    without_prose = re.sub(r'//.*|"(?:[^"\\]|\\.)*"', "", code)
    return re.findall(
        r"\w*(?:ranks|_rank\b(?<!max_rank)|[Ss]hard|Share\b|[Ww]orld|Communicator|[Dd]gc)\w*", without_prose
    )


assert words_of_ranks("std::optional<Share> share; sum_across_ranks(x);") == ["Share", "sum_across_ranks"]
assert not words_of_ranks("x.rank() < Shape::max_rank  // On all ranks.")

faults = [
    f"{source.relative_to(ROOT)} includes {header}"
    for folder in sorted(TOP_FOLDERS)
    for source in (ROOT / folder).rglob("*")
    if source.suffix in (".h", ".cc", ".cu", ".cuh")
    for header in re.findall(r'^\s*#\s*include\s*[<"](.*?)[>"]', source.read_text(), re.MULTILINE)
    if not may_include(source.relative_to(ROOT), header)
]
faults += [
    f"{source.relative_to(ROOT)} knows of ranks: {word}"
    for source in (ROOT / "imperative").rglob("*")
    if source.suffix in (".h", ".cc")
    for word in words_of_ranks(source.read_text())
]
sys.exit("\n".join(faults) or None)
