"""Fails if a public op is in none of the cases that export_test.cc exports."""

import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
HEADERS = ROOT / "imperative/include/paddle_dp"
REASONS = {"scalar_like": "it makes a constant"}

declared = {
    name
    for header in [*HEADERS.glob("ops/*.h"), HEADERS / "loss.h", HEADERS / "fused.h"]
    for name in re.findall(r"^(?:inline )?[\w:<>]+ (\w+)\(", header.read_text(), re.MULTILINE)
}
assert {"softmax", "add_rms_norm", "huber_loss", "split"} <= declared
cases = "".join(path.read_text() for path in (ROOT / "tests/imperative").glob("*_cases.cc"))
missing = sorted(declared - set(re.findall(r"(\w+)[()]", cases)) - set(REASONS))
sys.exit(f"add a case to op_cases.cc or export_cases.cc for {', '.join(missing)}" if missing else None)
