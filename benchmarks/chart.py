"""Draws every ratio of a report: a row for each class, a dot for each shape."""

from __future__ import annotations

import statistics
from pathlib import Path

from matplotlib.figure import Figure

from .results import Report
from .tables import ratios_by_class

TICKS = [2.0**power for power in range(-2, 6)]


def draw(report: Report, path: Path) -> None:
    classes = ratios_by_class(report)
    counts = sorted({threads for by_threads in classes.values() for threads in by_threads})
    figure = Figure(figsize=(10, 1.5 + 0.22 * len(classes)), layout="constrained")
    axes = figure.subplots()
    for place, threads in enumerate(counts):
        shift = 0.4 * (place - (len(counts) - 1) / 2) / max(len(counts) - 1, 1)
        rows = [
            (row + shift, by[threads]) for row, by in enumerate(classes.values()) if by[threads]
        ]
        dots = [(ratio, row) for row, ratios in rows for ratio in ratios]
        means = [(statistics.geometric_mean(ratios), row) for row, ratios in rows]
        label = f"{threads} thread{'s' if threads > 1 else ''}"
        axes.plot(*zip(*dots, strict=True), ".", color=f"C{place}", alpha=0.45, label=label)
        axes.plot(*zip(*means, strict=True), "|", color=f"C{place}", markersize=8, mew=2)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xscale("log")
    axes.set_xticks(TICKS, [f"{tick:g}×" for tick in TICKS])
    axes.minorticks_off()
    axes.autoscale(axis="x")
    axes.set_yticks(range(len(classes)), list(classes), fontsize=8)
    axes.set_ylim(len(classes) - 0.5, -0.5)
    axes.set_xlabel("Tilewire's speed over the fastest peer's (bars: geometric means)")
    axes.grid(alpha=0.2)
    axes.legend(loc="upper right")
    figure.savefig(path, dpi=100)
