"""Draws evaluate.py's results. Each mark is a median, and its bar spans the rounds."""

from pathlib import Path
from statistics import median

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from measure import Samples
from summary import Summary, by_group, costs

STYLES = {
    "run": ("run", "#0072b2", "o"),
    "attest": ("attest", "#e69f00", "D"),
    "function": ("attest, function level", "#009e73", "s"),
    "block": ("attest, block level", "#d55e00", "^"),
    "empty": ("empty stubs", "#cc79a7", "v"),
    "sanitizer": ("compute-sanitizer", "#666666", "x"),
}
WORKLOAD_GROUPS = [
    "networks",
    "libraries",
    "branching",
    "operations",
    "simulations",
    "rendering",
    "calls",
    "recursion",
]
CURVES = {
    "work": "float64 operations in a basic block",
    "loops": "iterations in a launch",
    "launches": "launches after a load",
}
RATIO = "time, as a ratio to native"


def points(summary: Summary) -> tuple[list[Samples], list[float], list[list[float]]]:
    """The workloads that count, their medians, and how far their bars reach down and up."""
    kept = [samples for samples in summary.workloads if not samples.rejected]
    middles = [median(costs(samples)) for samples in kept]
    pairs = list(zip(map(costs, kept), middles, strict=True))
    return kept, middles, [[mid - min(all_) for all_, mid in pairs], [max(all_) - mid for all_, mid in pairs]]


def span(groups: list[list[Summary]]) -> tuple[float, float]:
    """Of the ratios. Matplotlib's own choice is far too wide for bars on a log scale."""
    ratios = [ratio for group in groups for each in group for own in points(each)[0] for ratio in costs(own)]
    return min([1, *ratios]) / 1.2, max([1, *ratios]) * 1.3


def draw_rows(axes: Axes, summaries: list[Summary]) -> None:
    names = [samples.workload for samples in summaries[0].workloads]
    axes.set_xscale("log")
    for summary in summaries:
        label, colour, marker = STYLES[summary.side]
        kept, middles, bars = points(summary)
        shift = {"run": -0.22, "function": 0.22, "block": 0.22}.get(summary.side, 0)
        rows = [names.index(samples.workload) + shift for samples in kept]
        axes.errorbar(middles, rows, xerr=bars, fmt=marker, color=colour, label=label, markersize=4)
    axes.set_yticks(range(len(names)), names)
    axes.set(ylim=(len(names) - 0.4, -0.6), ylabel=summaries[0].group)
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.axvline(1, color="black", linewidth=0.6)
    axes.grid(axis="x", alpha=0.3)


def draw_curves(axes: Axes, summaries: list[Summary]) -> None:
    sizes = {each.workload: int(each.workload.rpartition("-")[2]) for each in summaries[0].workloads}
    axes.set(xscale="log", yscale="log", xlabel=CURVES[summaries[0].group])
    axes.set_xlim(min(sizes.values()) / 1.5, max(sizes.values()) * 1.5)
    for summary in summaries:
        label, colour, marker = STYLES[summary.side]
        kept, middles, bars = points(summary)
        own = [sizes[samples.workload] for samples in kept]
        axes.errorbar(own, middles, yerr=bars, marker=marker, color=colour, label=label, markersize=4)
    axes.yaxis.set_major_formatter("{x:g}x")
    axes.grid(alpha=0.3)


def save(figure: Figure, gpu: str, path: Path) -> Path:
    handles = {
        label: handle
        for axes in figure.axes
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    figure.legend(list(handles.values()), list(handles), loc="outside upper center", ncols=3, title=gpu)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "warpguard"}):
        figure.savefig(path, metadata={"Date": None})
    return path


def draw(summaries: list[Summary], gpu: str, folder: Path) -> list[Path]:
    groups, paths = by_group(each for each in summaries if each.side in STYLES), []
    if shown := [groups[name] for name in WORKLOAD_GROUPS if name in groups]:
        heights = [len(group[0].workloads) + 0.5 for group in shown]
        figure = Figure(figsize=(8.5, 1.4 + 0.2 * sum(heights)), layout="constrained")
        column = figure.subplots(len(shown), sharex=True, height_ratios=heights, squeeze=False)[:, 0]
        for axes, group in zip(column, shown, strict=True):
            draw_rows(axes, group)
        column[-1].set(xlabel=RATIO, xlim=span(shown))
        paths.append(save(figure, gpu, folder / "workloads.svg"))
    if shown := [groups[name] for name in CURVES if name in groups]:
        figure = Figure(figsize=(10, 3.8), layout="constrained")
        row = figure.subplots(1, len(shown), sharey=True, squeeze=False)[0]
        for axes, group in zip(row, shown, strict=True):
            draw_curves(axes, group)
        row[0].set(ylabel=RATIO, ylim=span(shown))
        paths.append(save(figure, gpu, folder / "microbenchmarks.svg"))
    return paths
