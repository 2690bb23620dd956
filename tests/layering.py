"""Fails if a source includes a header of a layer that it must not know, or a public header includes a private one."""

import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BELOW = {
    "runtime": set(),
    "collectives": {"runtime"},
    "launcher": {"runtime", "collectives"},
    "imperative": {"runtime"},
    "executor": {"runtime", "collectives", "imperative"},
    "models": {"runtime", "collectives", "imperative", "executor"},
    "tools": {"runtime", "collectives", "imperative", "executor", "models"},
}
layer_of_public = {f"paddle_dp/{path.name}": layer for layer in BELOW for path in ROOT.glob(f"{layer}/include/*/*.h")}

faults = []
for layer, below in BELOW.items():
    for source in (path for path in (ROOT / layer).rglob("*") if path.suffix in (".h", ".cc", ".cu", ".cuh")):
        for header in re.findall(r'^#include [<"](.*)[>"]', source.read_text(), re.MULTILINE):
            owner = layer_of_public.get(header, header.split("/")[0])
            goes_up = owner in {*BELOW, "tests"} - below - {layer}
            leaks = source.parent.name == "paddle_dp" and header not in layer_of_public and re.search("[./]", header)
            if goes_up or leaks:
                faults.append(f"{source.relative_to(ROOT)} includes {header}")
sys.exit("\n".join(faults) or None)
