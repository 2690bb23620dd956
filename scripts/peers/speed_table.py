"""Reruns the comparisons of docs/performance.md on two ranks, prints its tables, and draws the ratios.

The last table holds the figures against their targets. A first run spends minutes in torch.compile, whose cache
serves the later ones.
"""

import argparse
import gzip
import statistics
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import compare_steps
import speed_targets as targets
from compare_steps import Timings
from compare_text import CAUSAL
from hub import DISTILGPT2, SMOLLM2, download
from runs import HERE, ROOT, Ratio, launch, peak_mib_of_job, report_of, rounded, torchrun
from speed_plot import Bar, draw
from speed_targets import Result
from standing_peer import time_against

# The multiplications and additions of a global batch's forward and backward, with Winograd's saving, in GFLOP.
GFLOP_A_STEP = {
    "mlp": 0.308,
    "cnn": 2.17,
    "resnet": 5.10,
    "gpt": 5.44,
    "lstm": 2.42,
    "distilgpt2": 252.6,
    "SmolLM2": 426.7,
}
PUBLISHED = {"distilgpt2": DISTILGPT2, "SmolLM2": SMOLLM2}
GCIDE = Path("/usr/share/dictd/gcide.dict.dz")
# Each of two ranks has the weights and their gradients, and they share Adam's two moments.
DISTILGPT2_LEAST_MIB = 6 * 81_912_576 * 4 / 2**20
# word2vec looks up 14,336 rows of 512 bytes. Reading each, and rewriting its weights and state, is 2.5 copies of them.
WORD2VEC_GB_A_STEP = 2.5 * 14_336 * 512e-9
MLP_BITS = 535_818 * 32
BUFFERS = {"allocated": "ours", "private": "ours_private"}
SPARSE_CASES = "zipf-4096,zipf-65536,uniform-65536"
SPARSE_ROW_BYTES = 256


@dataclass
class Study:
    args: argparse.Namespace
    limits: dict[str, float] = field(default_factory=dict)
    bars: list[Bar] = field(default_factory=list)
    results: list[Result] = field(default_factory=list)

    def bench(self, *arguments: str) -> list[str]:
        return [*launch(self.args.bin, 2, "paddle-dp-bench"), *arguments, "--json"]

    def compiles(self, work: str) -> bool:
        left_out = self.args.no_compile
        return (
            work != "word2vec" and left_out != [] and work not in (left_out or [])
        )  # Inductor has no sparse gradients.

    def copy_us(self, size: int) -> float:
        return size / self.limits["copy"] / 1e3

    def limit_ms(self, work: str) -> float:
        """The step's arithmetic at the matmul rate of two ranks, or for word2vec its bytes at their copy rate."""
        is_dense = work in GFLOP_A_STEP
        return 500 * (
            GFLOP_A_STEP[work] / self.limits["matmul"] if is_dense else WORD2VEC_GB_A_STEP / self.limits["copy"]
        )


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


def print_means(study: Study, title: str, results: dict[tuple[str, int], list[dict[str, Any]]]) -> None:
    print_head(title, "Collective", "Ranks", "Open MPI over allocated", "Open MPI over private")
    for (collective, ranks), rows in results.items():
        allocated, private = (over_sizes(rows, f"mpi/{ours}") for ours in BUFFERS.values())
        name = collective.replace("_", "-")
        print_row(name, ranks, allocated, private)
        name += f", {ranks} ranks" if ranks > 2 else ""
        study.bars += [Bar(name, "Open MPI", allocated), Bar(f"{name}, private buffers", "Open MPI", private)]


def dense(study: Study) -> None:
    results = {
        (name, 2): dense_rows(study, name, 2) for name in ("allreduce", "broadcast", "allgather", "reduce_scatter")
    }
    pairs = ["mpi/ours", "mpi/ours_private", "gloo/ours_private"]
    columns = ["Open MPI over allocated", "Open MPI over private", "Gloo over private"]
    print_head("Allreduce", "Size", "Allocated, µs", "Private, µs", *columns, "One copy, µs")
    for row in results["allreduce", 2]:
        ratios = [at_size(row, pair) for pair in pairs]
        copy = study.copy_us(row["bytes"]) if row["bytes"] > 16 << 20 else ""
        print_row(size_name(row["bytes"]), row["us"]["ours"], row["us"]["ours_private"], *ratios, copy)
    print_means(study, "Dense collectives over all sizes", results)
    study.bars.append(Bar("allreduce, its closest size", "Gloo", closest(results["allreduce", 2], pairs[2])))

    def share(collective: str, ours: str) -> float:
        """At the largest size, which no cache holds. In a broadcast or an all-gather each rank need copy only half."""
        largest = results[collective, 2][-1]
        return study.copy_us(largest["bytes"]) / (1 if collective == "allreduce" else 2) / largest["us"][ours]

    for kind, ours in BUFFERS.items():
        mean = over_sizes(results["allreduce", 2], f"mpi/{ours}")
        target = targets.MEAN_OF_ALLREDUCE[kind]
        study.results.append(Result(f"allreduce, {kind}, mean", "Open MPI", mean, target, share("allreduce", ours)))
    for collective in "broadcast", "allgather":
        worst = closest(results[collective, 2], pairs[1])
        name, target = f"{collective}, private, worst size", targets.WORST_OF_PRIVATE_COPIES
        study.results.append(Result(name, "Open MPI", worst, target, share(collective, BUFFERS["private"])))


def crowded(study: Study) -> None:
    results = {("allreduce", ranks): dense_rows(study, "allreduce", ranks) for ranks in (4, 8)}
    print_means(study, "Allreduce on more ranks", results)


def sparse(study: Study) -> None:
    peer = [*torchrun(2, "torch_sparse.py"), "--cases", SPARSE_CASES, "--json"]
    ours = study.bench("sparse", "--cases", SPARSE_CASES)
    rounds = [(report_of(peer, 1), report_of(ours)) for _ in range(study.args.rounds)]
    print_head("Sparse allreduce", "Rows a rank", "Ours, ms", "PyTorch on Gloo over ours")
    results = []
    for index, case in enumerate(SPARSE_CASES.split(",")):
        own = [our_rows[index]["us"]["ours"] for _, our_rows in rounds]
        ratio = Ratio.of_rounds([their_rows[index]["us"]["pytorch"] for their_rows, _ in rounds], own)
        print_row(case, statistics.median(own) / 1e3, ratio)
        study.bars.append(Bar(f"sparse allreduce, {case}", "PyTorch on Gloo", ratio))
        share = study.copy_us(int(case.split("-")[1]) * SPARSE_ROW_BYTES) / statistics.median(own)
        name = f"sparse allreduce, worst case ({case})"
        results.append((ratio.middle, Result(name, "PyTorch on Gloo", ratio, targets.WORST_OF_SPARSE, share)))
    study.results.append(min(results, key=lambda entry: entry[0])[1])


def print_steps_head(title: str, *peers: str) -> None:
    columns = [f"{peer}{mode} over ours" for peer in peers for mode in ("", ", compiled,")]
    print_head(title, "Work", "Ours, ms", "Limit, ms", *columns, "Ours, peak MiB a rank", "DDP, MiB")


def note_steps(study: Study, work: str, ours: Timings, theirs: dict[tuple[int, str], Timings]) -> None:
    """Prints the work's row. Compiled PyTorch is held against the target too, where it is faster than eager."""
    limit = study.limit_ms(work)
    cells: list[object] = []
    for ranks in dict.fromkeys(ranks for ranks, _ in theirs):
        eager, compiled = (
            Ratio.of_rounds(theirs[ranks, mode].ms, ours.ms) if (ranks, mode) in theirs else None
            for mode in ("eager", "compiled")
        )
        assert eager
        cells += [eager, compiled or ""]
        is_alone = ranks == 1
        peer = "one PyTorch process" if is_alone else "DDP"
        study.bars.append(
            Bar(f"{work} step" + ", one process" * is_alone, peer if is_alone else "PyTorch on Gloo", eager)
        )
        target = targets.OVER_ONE_PROCESS if is_alone else targets.OVER_DDP.get(work)
        if target is None:
            continue
        enough = None if is_alone else targets.ENOUGH_OF_LIMIT.get(work)
        study.results.append(Result(work, peer, eager, target, limit / ours.median_ms, enough))
        if compiled and compiled.middle < eager.middle:
            study.results.append(Result(work, f"{peer}, compiled", compiled, target, limit / ours.median_ms, enough))
    print_row(work, ours.median_ms, limit, *cells, ours.mib, theirs[2, "eager"].mib)


def steps(study: Study) -> None:
    print_steps_head("Training steps", "DDP", "One process")
    for recipe, ((program, *flags), count) in compare_steps.RUNS.items():
        if study.args.only and recipe not in study.args.only:
            continue
        ours = [*launch(study.args.bin, 2, program), *flags, "--steps", str(count), "--device", "cpu"]
        note_steps(
            study, recipe, *time_against(ours, [recipe], [2, 1], count // 2, study.args.rounds, study.compiles(recipe))
        )


def published(study: Study) -> None:
    print_steps_head("Published models", "DDP")
    with tempfile.TemporaryDirectory() as folder, gzip.open(GCIDE, "rt", errors="ignore") as dictionary:
        text = Path(folder, "text.txt")
        text.write_text(dictionary.read(200_000))
        for work, name in PUBLISHED.items():
            if study.args.only and work not in study.args.only:
                continue
            model = download(name)
            ours = [*launch(study.args.bin, 2, "train-gpt"), "--init", model, "--data", str(text), *CAUSAL.split()]
            ours += ["--steps", "5", "--device", "cpu"]
            note_steps(
                study, work, *time_against(ours, [model, str(text)], [2], 2, study.args.rounds, study.compiles(work))
            )
            if name == DISTILGPT2:
                mib = peak_mib_of_job(ours)
                study.results.append(
                    Result(f"{work}, MiB of the whole job", "", mib, targets.DISTILGPT2_MIB, DISTILGPT2_LEAST_MIB / mib)
                )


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
    parts = {part.__name__: part for part in (dense, sparse, steps, published, crowded, link)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "parts",
        nargs="*",
        default=["dense", "sparse", "steps", "published"],
        help=f"any of {', '.join(parts)}; by default the first four, which have targets",
    )
    parser.add_argument(
        "--only",
        action="append",
        choices=[*compare_steps.RUNS, *PUBLISHED],
        help="one recipe or model; may be repeated",
    )
    parser.add_argument("--no-compile", nargs="*", metavar="WORK", help="leave out torch.compile for these, or for all")
    parser.add_argument("--bin", type=lambda path: Path(path).resolve(), default=ROOT / "build/bin")
    parser.add_argument("--rounds", type=int, default=3, help="how often each program runs")
    parser.add_argument("--plot", type=Path, default=ROOT / "build/speed.svg")
    study = Study(parser.parse_args())
    if unknown := set(study.args.parts) - set(parts):
        parser.error(f"no such part: {', '.join(unknown)}")
    overheads(study)
    for name in study.args.parts:
        parts[name](study)
    print_head("Against the targets", "Work", "Peer", "Times as fast", "Target", "Share of the limit", "Holds")
    for result in study.results:
        print_row(*result.cells())
    if study.bars:
        draw(study.bars, study.args.plot)


if __name__ == "__main__":
    main()
