"""PyTorch on our back end beside PyTorch on Gloo, on two ranks of one thread: speed, and what a fault looks like."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from own_wheel import unpack_wheel
from runs import HERE, Ratio, report_of, rounded, torchrun


def compare_speed() -> None:
    cases = report_of(torchrun(2, "torch_backends.py"), threads=1)
    print("| Case | Gloo, us | Ours, us | Times as fast |\n|---|---|---|---|")
    dense = []
    for name, case in cases.items():
        ratio = Ratio.of_rounds(case["gloo"], case["ours"])
        dense += [ratio.middle] * name.startswith("dense")
        times = " | ".join(rounded(statistics.median(case[side]) * 1e6) for side in ("gloo", "ours"))
        gap = f"; losses within {case['loss_gap']:.0e}" if "loss_gap" in case else ""
        print(f"| {name} | {times} | {ratio}{gap} |")
    print(f"Dense, geometric mean: {rounded(statistics.geometric_mean(dense))}")


def compare_faults(folder: Path) -> None:
    """No launcher runs, since it would end rank 0 before that has said what it sees."""
    for fault in ("type", "killed", "stopped"):
        for backend in ("gloo", "paddle_dp"):
            report = folder / "fault.json"
            command = [sys.executable, str(HERE / "torch_backends.py"), backend, fault, str(report)]
            job = {**os.environ, "WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "29611"}
            ranks = [subprocess.Popen(command, env={**job, "RANK": rank, "GLOO_SOCKET_IFNAME": "lo"}) for rank in "01"]
            ranks[0].wait()
            ranks[1].kill()
            ranks[1].wait()
            seen = json.loads(report.read_text())
            report.unlink()
            print(f"{fault}, {backend}, after {seen['seconds']:.3f} s: {seen['seen']}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["speed", "faults"])
    part = parser.parse_args().part
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(unpack_wheel(Path(folder)))
        compare_speed() if part == "speed" else compare_faults(Path(folder))


if __name__ == "__main__":
    main()
