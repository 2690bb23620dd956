"""Reruns every comparison of docs/performance.md on two ranks, prints its tables, and draws the ratios."""

import argparse
import statistics
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import compare_steps
from runs import HERE, ROOT, Ratio, launch, report_of, rounded, torchrun
from speed_plot import Bar, draw

# The multiplications and additions of a global batch's forward and backward, with Winograd's saving, in GFLOP.
GFLOP_A_STEP = {"mlp": 0.308, "cnn": 2.17, "resnet": 5.10, "gpt": 5.44, "lstm": 2.42}
# word2vec looks up 14,336 rows of 512 bytes. Reading each, and rewriting its weights and state, is 2.5 copies of them.
WORD2VEC_GB_A_STEP = 2.5 * 14_336 * 512e-9
MLP_BITS = 535_818 * 32
SPARSE_CASES = "zipf-4096,zipf-65536,uniform-65536"


@dataclass
class Study:
    args: argparse.Namespace
    limits: dict[str, float] = field(default_factory=dict)
    bars: list[Bar] = field(default_factory=list)

    def bench(self, *arguments: str) -> list[str]:
        return [*launch(self.args.bin, 2, "paddle-dp-bench"), *arguments, "--json"]


def print_head(title: str, *columns: str) -> None:
    print(f"\n### {title}\n")
    print_row(*columns)
    print("|---" * len(columns) + "|")


def print_row(*cells: object) -> None:
    print(
        "| " + " | ".join(rounded(cell) if isinstance(cell, float) else str(cell) for cell in cells) + " |", flush=True
    )


def size_name(size: int) -> str:
    return f"{size >> 20} MiB" if size >> 20 else f"{size >> 10} KiB" if size >> 10 else f"{size} B"


def overheads(study: Study) -> None:
    print_head("Overheads and limits", "Measure", "Median (quartiles)")
    for row in report_of(study.bench("overheads")):
        study.limits[row["name"].split(",")[0]] = row["high"]  # Other load only ever lowers a rate.
        print_row(row["name"], Ratio(row["median"], row["low"], row["high"]))


def dense_rows(study: Study, collective: str, ranks: int) -> list[dict[str, Any]]:
    mpirun = ["mpirun", "--allow-run-as-root", "--oversubscribe", "-np", str(ranks)]
    return report_of([*mpirun, str(study.args.bin / "paddle-dp-bench"), collective, "--compare", "--json"])


def over_sizes(rows: list[dict[str, Any]], pair: str) -> Ratio:
    medians = [row["ratio"][pair]["median"] for row in rows]
    return Ratio(statistics.geometric_mean(medians), min(medians), max(medians))


def at_size(row: dict[str, Any], pair: str) -> Ratio:
    return Ratio(*(row["ratio"][pair][key] for key in ("median", "low", "high")))


def closest(rows: list[dict[str, Any]], pair: str) -> Ratio:
    return min((at_size(row, pair) for row in rows), key=lambda ratio: ratio.middle)


def dense(study: Study) -> None:
    results = {("allreduce", 2): dense_rows(study, "allreduce", 2)}
    pairs = ["mpi/ours", "mpi/ours_private", "gloo/ours_private"]
    columns = ["Open MPI over allocated", "Open MPI over private", "Gloo over private"]
    print_head("Allreduce", "Size", "Allocated, µs", "Private, µs", *columns, "One copy, µs")
    for row in results["allreduce", 2]:
        ratios = [at_size(row, pair) for pair in pairs]
        copy = row["bytes"] / study.limits["copy"] / 1e3 if row["bytes"] > 16 << 20 else ""
        print_row(size_name(row["bytes"]), row["us"]["ours"], row["us"]["ours_private"], *ratios, copy)

    for key in [("allreduce", 4), ("allreduce", 8), ("broadcast", 2), ("allgather", 2), ("reduce_scatter", 2)]:
        results[key] = dense_rows(study, *key)
    print_head("Dense collectives over all sizes", "Collective", "Ranks", *columns[:2])
    for (collective, ranks), rows in results.items():
        allocated, private = (over_sizes(rows, pair) for pair in pairs[:2])
        name = collective.replace("_", "-")
        print_row(name, ranks, allocated, private)
        name += f", {ranks} ranks" if ranks > 2 else ""
        study.bars += [Bar(name, "Open MPI", allocated), Bar(f"{name}, private buffers", "Open MPI", private)]
    study.bars.append(Bar("allreduce, its closest size", "Gloo", closest(results["allreduce", 2], pairs[2])))


def sparse(study: Study) -> None:
    peer = [*torchrun(2, "torch_sparse.py"), "--cases", SPARSE_CASES, "--json"]
    ours = study.bench("sparse", "--cases", SPARSE_CASES)
    rounds = [(report_of(peer, 1), report_of(ours)) for _ in range(study.args.rounds)]
    print_head("Sparse allreduce", "Rows a rank", "Ours, ms", "PyTorch on Gloo over ours")
    for index, case in enumerate(SPARSE_CASES.split(",")):
        own = [our_rows[index]["us"]["ours"] for _, our_rows in rounds]
        ratio = Ratio.of_rounds([their_rows[index]["us"]["pytorch"] for their_rows, _ in rounds], own)
        print_row(case, statistics.median(own) / 1e3, ratio)
        study.bars.append(Bar(f"sparse allreduce, {case}", "PyTorch on Gloo", ratio))


def steps(study: Study) -> None:
    columns = ["DDP over ours", "One process over ours", "Ours, peak MiB a rank", "DDP, MiB"]
    print_head("Training steps", "Recipe", "Ours, ms", "Limit, ms", *columns)
    for recipe in compare_steps.RUNS:
        ours, ddp, alone = compare_steps.compare(recipe, study.args, {"ddp": 2, "alone": 1}).values()
        is_dense = recipe in GFLOP_A_STEP
        limit = GFLOP_A_STEP[recipe] / study.limits["matmul"] if is_dense else WORD2VEC_GB_A_STEP / study.limits["copy"]
        ratios = [Ratio.of_rounds(peer.ms, ours.ms) for peer in (ddp, alone)]
        print_row(recipe, ours.median_ms, 1e3 * limit / 2, *ratios, ours.mib, ddp.mib)
        study.bars.append(Bar(f"{recipe} step", "PyTorch on Gloo", ratios[0]))
        study.bars.append(Bar(f"{recipe} step, one process", "one PyTorch process", ratios[1]))


def link(study: Study) -> None:
    hosts = [str(ROOT / "tools/bench/on-two-hosts"), "1gbit", "1"]
    ours = [*hosts, str(study.args.bin / "train-mnist"), "--threads", "1", "--steps"]
    settings = "WORLD_SIZE=2 MASTER_ADDR=10.77.0.1 MASTER_PORT=29500 GLOO_SOCKET_IFNAME=eth0 OMP_NUM_THREADS=1"
    as_rank = ["sh", "-c", f'RANK=$OMPI_COMM_WORLD_RANK {settings} exec "$@"', "-"]
    commands = {
        "PyTorch DDP": [*hosts, *as_rank, sys.executable, str(HERE / "torch_steps.py"), "mlp", "--steps", "150"],
        "Uncompressed": [*ours, "150"],
        "`--compress fp16`": [*ours, "150", "--compress", "fp16"],
        "`--compress dgc`": [*ours, "800", "--compress", "dgc"],  # Most of these steps lie past the ramp.
    }
    timings = compare_steps.time_in_turn({name: (line, None) for name, line in commands.items()}, study.args.rounds)
    ddp, plain = timings.pop("PyTorch DDP"), timings["Uncompressed"]
    columns = ["DDP over ours", "Uncompressed over this"]
    print_head("mlp on two hosts at 1 Gbit/s", "Gradients", "Ours, ms", "The link alone, ms", *columns)
    for (name, own), share in zip(timings.items(), (1, 0.5, None), strict=True):
        gain = Ratio.of_rounds(plain.ms, own.ms) if own is not plain else ""
        print_row(name, own.median_ms, MLP_BITS * share / 1e6 if share else "", Ratio.of_rounds(ddp.ms, own.ms), gain)
    print_head("mlp's test accuracy under compression", "--compress", *(f"Seed {seed}" for seed in range(3)))
    for compression in ("off", "fp16", "bf16", "dgc"):
        recipe = [*launch(study.args.bin, 2, "train-mnist"), "--compress", compression, "--seed"]
        reports = [report_of([*recipe, str(seed), "--report"]) for seed in range(3)]
        print_row(compression, *(f"{report['metrics']['accuracy']:.3f}" for report in reports))
    study.bars.append(Bar("mlp step, 1 Gbit/s link", "PyTorch on Gloo", Ratio.of_rounds(ddp.ms, plain.ms)))


def main() -> None:
    parts = {part.__name__: part for part in (dense, sparse, steps, link)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=f"any of {', '.join(parts)}; all by default")
    parser.add_argument("--bin", type=lambda path: Path(path).resolve(), default=ROOT / "build/bin")
    parser.add_argument("--rounds", type=int, default=5, help="how often each program runs")
    parser.add_argument("--plot", type=Path, default=ROOT / "build/speed.svg")
    parser.set_defaults(ranks=2, device="cpu", amp="off", text=None, images=None, steps=None, compile=False)
    study = Study(parser.parse_args())
    if unknown := set(study.args.parts) - set(parts):
        parser.error(f"no such part: {', '.join(unknown)}")
    overheads(study)
    for name in study.args.parts:
        parts[name](study)
    draw(study.bars, study.args.plot)


if __name__ == "__main__":
    main()
