"""Draws how many times as fast as its peer each piece of work is."""

from dataclasses import dataclass
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure
from runs import Ratio, rounded

COLOURS = {"Open MPI": "#3b6ea5", "Gloo": "#4f9a6a", "PyTorch on Gloo": "#d1752e", "one PyTorch process": "#8a6bb0"}


@dataclass
class Bar:
    work: str
    peer: str
    ratio: Ratio


def draw(bars: list[Bar], path: Path) -> None:
    figure = Figure(figsize=(7.5, 0.9 + 0.2 * len(bars)), layout="constrained")
    axes = figure.subplots()
    for peer, colour in COLOURS.items():
        own = [bar for bar in bars if bar.peer == peer]
        works, ratios = [bar.work for bar in own], [bar.ratio for bar in own]
        drawn = axes.barh(works, [ratio.middle - 1 for ratio in ratios], left=1, color=colour, label=f"against {peer}")
        axes.bar_label(drawn, [rounded(ratio.middle) for ratio in ratios], padding=3)
    axes.set_xscale("log")
    ticks = [1, 2, 5, 10, 20]
    axes.set_xticks(ticks, [str(tick) for tick in ticks])
    axes.set_xlim(min(1, *(bar.ratio.middle * 0.8 for bar in bars)), 1.3 * max(bar.ratio.middle for bar in bars))
    axes.minorticks_off()
    axes.invert_yaxis()
    axes.set_xlabel("the peer's time over paddle-dp's, on two cores")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="lower right", frameon=False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "speed"}):
        figure.savefig(path, metadata={"Date": None})
