"""Turns samples into ratios, and prints them."""

from collections.abc import Iterable
from dataclasses import dataclass
from statistics import geometric_mean, median
from typing import Any

from measure import Samples


@dataclass
class Summary:
    group: str
    side: str
    cost: float | None  # none if any workload was rejected
    target: float | None
    workloads: list[Samples]

    def is_met(self) -> bool:
        return self.cost is not None and (self.target is None or self.cost <= self.target)


def costs(samples: Samples) -> list[float]:
    """Round by round: the ratio to native."""
    pairs = zip(samples.seconds, samples.native_seconds, strict=True)
    return [own / native for own, native in pairs]


def summarize(group: str, side: str, workloads: list[Samples], target: float | None) -> Summary:
    cost = None
    if not any(samples.rejected for samples in workloads):
        cost = geometric_mean(median(costs(samples)) for samples in workloads)
    return Summary(group, side, cost, target, workloads)


def summary_of(saved: dict[str, Any]) -> Summary:
    return Summary(**{**saved, "workloads": [Samples(**each) for each in saved["workloads"]]})


def by_group(summaries: Iterable[Summary]) -> dict[str, list[Summary]]:
    groups: dict[str, list[Summary]] = {}
    for summary in summaries:
        groups.setdefault(summary.group, []).append(summary)
    return groups


def ratio(value: float) -> str:
    return f"{value:.{3 if value < 2 else 2 if value < 10 else 1 if value < 100 else 0}f}"


def cell(samples: Samples) -> str:
    if samples.rejected:
        return "rejected"
    each = costs(samples)
    return f"{ratio(median(each))} ({ratio(min(each))}-{ratio(max(each))})"


def aim(summary: Summary) -> str:
    return "" if summary.target is None else f"{summary.target:g}: {'met' if summary.is_met() else 'MISSED'}"


def show(*summaries: Summary) -> None:
    """A Markdown table of one group, with a column for each side: the median, and the range."""
    rows = [[summaries[0].group, "native ms", *(summary.side for summary in summaries)]]
    for row in zip(*(summary.workloads for summary in summaries), strict=True):
        native = max((samples.native_seconds for samples in row), key=len)
        rows.append([row[0].workload, f"{median(native) * 1000:.1f}" if native else "", *map(cell, row)])
    rows.append(["geometric mean", "", *("none" if s.cost is None else ratio(s.cost) for s in summaries)])
    if any(map(aim, summaries)):
        rows.append(["target", "", *map(aim, summaries)])
    show_table(rows)
    for samples in (each for summary in summaries for each in summary.workloads if each.rejected):
        print(f"rejected: {samples.workload}, {samples.side}: {samples.rejected}", flush=True)


def show_table(rows: list[list[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    print()
    for row in [rows[0], ["-" * width for width in widths], *rows[1:]]:
        print("| " + " | ".join(map(str.ljust, row, widths)) + " |", flush=True)
