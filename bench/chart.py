"""Draws the charts of the docs."""

from __future__ import annotations

from pathlib import Path
from statistics import geometric_mean

import report
from matplotlib.figure import Figure

COLOURS = ["#0b6e4f", "#c8553d", "#e0a030", "#5b7db1", "#8d6a9f", "#9a9a9a", "#3aa6b9"]


def draw(results: report.Results, title: str, path: Path) -> None:
    """A bar for each geometric mean, and a dot for each case."""
    groups = report.families(results)
    names = report.contenders(results)
    width = 0.8 / len(names)
    figure = Figure(figsize=(10, 3.6), layout="constrained")
    axes = figure.subplots()
    for number, (name, colour) in enumerate(zip(names, COLOURS, strict=False)):
        label: str | None = name
        for place, group in enumerate(groups.values()):
            ratios = [case[name] for case in group if name in case]
            if ratios:
                x = place + (number - (len(names) - 1) / 2) * width
                axes.bar(x, geometric_mean(ratios), width, color=colour, label=label)
                axes.plot([x] * len(ratios), ratios, ".", color="#222222", markersize=2)
                label = None
    axes.axhline(1, color="#888888", linewidth=0.8, linestyle="--")
    axes.set_xticks(range(len(groups)), [f"{name}\n{len(g)} cases" for name, g in groups.items()])
    axes.set(ylabel="share of the plain copy's speed", ylim=(0, 1.25), title=title)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(ncols=len(names), loc="upper left", frameon=False)
    figure.savefig(path, dpi=110)


def draw_rates(rates: dict[str, dict[str, dict[str, float]]], path: Path) -> None:
    """A panel for each title, with a bar for each loader at each batch size."""
    heights = [len(next(iter(by_size.values()))) + 1 for by_size in rates.values()]
    figure = Figure(figsize=(10, 0.42 * sum(heights) + 0.5), layout="constrained")
    panels = figure.subplots(len(rates), height_ratios=heights, squeeze=False)[:, 0]
    for axes, (title, by_size) in zip(panels, rates.items(), strict=True):
        for number, (size, found) in enumerate(by_size.items()):
            places = [place + 0.4 * number - 0.2 for place in range(len(found))]
            bars = axes.barh(places, [*found.values()], 0.4, color=COLOURS[2 * number], label=size)
            labels = [
                f"{each:,.{0 if each >= 100 else 1 if each >= 3 else 2}f}"
                for each in found.values()
            ]
            axes.bar_label(bars, labels, padding=2, fontsize=8)
        axes.set_yticks(range(len(found)), list(found))
        axes.invert_yaxis()
        axes.set_title(title, loc="left")
        axes.spines[["top", "right"]].set_visible(False)
    panels[-1].legend(title="rows in a batch", loc="lower right", frameon=False)
    panels[-1].set_xlabel("millions of rows a second")
    figure.savefig(path, dpi=110)
