"""Draws the speed-ups in files that `compare.py --json` wrote: `chart.py CHART.svg TITLE=FILE...`."""

import json
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from compare import ratios


def draw(axes, title, table):
    eager, best = np.transpose([ratios(results) for results in table.values()])
    rows = np.arange(len(table))
    for shift, values, label, colour in (
        (-0.2, eager, "PyTorch eager", "#b8c2cc"),
        (0.2, best, "the best peer", "#d9480f"),
    ):
        bars = axes.barh(rows + shift, values - 1, 0.38, left=1, label=f"against {label}", color=colour)
        axes.bar_label(bars, [f"{value:.2f}" for value in values], padding=3, fontsize=8)
    ticks = [0.5, 1, 2, 4, 8, 16]
    axes.set_xscale("log")
    axes.minorticks_off()
    axes.set_xticks(ticks, [f"{tick}x" for tick in ticks])
    axes.set_yticks(rows, list(table))
    axes.set(title=title, xlim=(0.3, 24), ylim=(len(table) - 0.5, -0.5), xlabel="Brazier's speed")
    axes.axvline(1, color="black", linewidth=0.8)
    axes.spines[["top", "right"]].set_visible(False)


def main(target, *sources):
    plt.rcParams["svg.fonttype"] = "none"
    figure, panels = plt.subplots(1, len(sources), figsize=(5 * len(sources), 5), layout="constrained", squeeze=False)
    for axes, source in zip(panels[0], sources, strict=True):
        title, path = source.split("=", 1)
        draw(axes, title, json.loads(Path(path).read_text()))
    figure.legend(*panels[0][0].get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False)
    figure.savefig(target)


if __name__ == "__main__":
    main(*sys.argv[1:])
