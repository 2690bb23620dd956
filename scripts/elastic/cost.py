"""What being elastic costs: a step with and without snapshots, in turn, and the stall of each change.

Usage: cost.py [--rounds N] [--data TEXT] [--torch PYTHON]. The steps between hosts need root, for namespaces.
"""

import argparse
import contextlib
import json
import random
import re
import signal
import statistics
import subprocess
import sys
from pathlib import Path
from typing import Any

from bed import Bed, Launcher, can_make_namespaces, free_port

HERE = Path(__file__).resolve().parent


def report_of(bed: Bed, launchers: list[Launcher]) -> Any:
    bed.wait(lambda: all(one.status() is not None for one in launchers), "the job's end", limit=600)
    if any(one.status() != 0 for one in launchers):
        sys.exit(bed.logs())
    return json.loads((bed.folder / "report.json").read_text())


def compare(bed: Bed, title: str, line: str, hosts: int, without: str, with_snapshots: str, rounds: int) -> None:
    def step_ms(flags: str) -> float:
        program = bed.program(f"{line} --device cpu --threads 1 --report report.json")
        report = report_of(bed, [bed.launch(host, flags, program) for host in range(1, hosts + 1)])
        return float(report["step_ms_median"])

    pairs = [(step_ms(without), step_ms(with_snapshots)) for _ in range(rounds)]
    ratios = sorted(after / before for before, after in pairs)
    plain, kept = (statistics.median(times) for times in zip(*pairs, strict=True))
    spread = f"{ratios[0]:.2f} to {ratios[-1]:.2f}"
    print(f"| {title} | {plain:.1f} | {kept:.1f} | {statistics.median(ratios):.2f} ({spread}) |", flush=True)


def write_clicks(path: Path) -> None:
    """200,000 samples, with about a million ids in eight columns."""
    numbers = random.Random(1)
    lines = [",".join(["click", *"abcdefgh"])]
    lines += [",".join([str(row % 2), *(f"x{numbers.randrange(200000)}" for _ in range(8))]) for row in range(200000)]
    path.write_text("\n".join(lines) + "\n")


def stalls(bed: Bed, gpt: str) -> None:
    """Three launchers, of which the first is killed. Later a fourth joins."""
    line = f"{gpt} --device cpu --threads 1 --reproducible --steps 150 --report report.json --save"
    flags = f"--nnodes 2:4 --master {bed.masters} --last_call 1"
    first = bed.launch(1, flags, bed.program(f"{line} elastic"))
    bed.wait(
        lambda: "has not started" in bed.run(["sh", "-c", f"{bed.program('paddle-launch')[0]} --status || :"]), "it"
    )
    others = [bed.launch(host, flags, bed.program(f"{line} elastic")) for host in (2, 3)]
    bed.wait(lambda: re.search(r" \d\d  ", bed.run(bed.program("paddle-launch --status"))[-90:]), "ten steps")
    first.signal(signal.SIGKILL)
    bed.wait(lambda: "has cost" in others[0].output(), "the job to go on")
    for resize in report_of(bed, [*others, bed.launch(4, flags, bed.program(f"{line} elastic"))])["resizes"]:
        print(f"{resize['stall_s']:.2f} s and {resize['lost_steps']} step(s): {resize['cause']}")
    bed.run(bed.program(f"{line} unbroken"))
    if (bed.folder / "elastic").read_bytes() != (bed.folder / "unbroken").read_bytes():
        sys.exit("the saved file is not the unbroken run's")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--data", type=Path, help="the text of train-gpt")
    parser.add_argument("--torch", help="a Python with PyTorch, to time torchrun's restart too")
    parser.add_argument("--build", type=Path, default=HERE.parents[1] / "build")
    options = parser.parse_args()
    gpt = "train-gpt --held-out-windows 16" + (f" --data {options.data.resolve()}" if options.data else "")
    print("| Job | Without snapshots, ms a step | With them | Ratio |\n|---|---|---|---|")
    if can_make_namespaces():
        for hosts, more in [(2, ""), (2, " --sharded-update"), (3, ""), (2, " --shard-parameters")]:
            with contextlib.closing(Bed(options.build, hosts, namespaces=True, rate="1gbit")) as bed:
                fixed = f"--master h1:29400 --nnodes {hosts}"
                elastic = f"--master {bed.masters} --nnodes 1:{hosts}"
                title = f"gpt{more} on {hosts} hosts at 1 Gbit/s"
                compare(bed, title, f"{gpt} --steps 40{more}", hosts, fixed, elastic, options.rounds)
    with contextlib.closing(Bed(options.build, 4, namespaces=False)) as bed:
        write_clicks(bed.folder / "clicks.csv")
        ctr = "train-ctr --data clicks.csv --label click --width 16 --batch 4096 --min-count 1 --epochs 1 --no-holdout"
        for title, line in [("gpt", f"{gpt} --steps 40"), ("mlp", "train-mnist --steps 400"), ("ctr", ctr)]:
            compare(
                bed, f"{title} with --max_restart", line, 1, "--nproc 2", "--nproc 2 --max_restart 1", options.rounds
            )
        stalls(bed, gpt)
        if options.torch:
            torchrun = "-m torch.distributed.run --nproc-per-node 2 --max-restarts 3 --master-addr 127.0.0.1"
            torchrun += f" --master-port {free_port()}"
            command = [options.torch, *torchrun.split(), str(HERE / "torch_restart.py"), str(bed.folder)]
            done = subprocess.run(
                command, env=bed.variables | {"GLOO_SOCKET_IFNAME": "lo"}, capture_output=True, text=True, check=True
            )
            print("torchrun:", ", ".join(done.stdout.splitlines()))


if __name__ == "__main__":
    main()
