"""The machine's peaks of arithmetic and memory, and the share of them that a timing reaches."""

from __future__ import annotations

import re
import subprocess
from pathlib import Path

from .results import Case, Report, Timing

GROUP = "limits"


def measure(build: Path, threads: int) -> dict[str, float]:
    command = [str(build / "bin/tilewire-bench"), "limits", "--threads", str(threads)]
    lines = subprocess.run(command, check=True, capture_output=True, text=True).stdout.splitlines()
    return {name: float(value) for name, value in (line.split(": ") for line in lines)}


def _bandwidth(limits: dict[str, float], footprint: int) -> float | None:
    """Of the largest working set measured that is no larger, so that caches flatter no share."""
    speeds = {
        int(found[1]) * 1024: speed
        for name, speed in limits.items()
        if (found := re.match(r"reading (\d+) KiB", name))
    }
    size = max((size for size in speeds if size <= footprint), default=None)
    return None if size is None else speeds[size]


def share(report: Report, case: Case, timing: Timing) -> float | None:
    """Of the nearer limit. No peak holds for arithmetic that saves operations, so it has a share
    only where memory is its likely limit."""
    key = (case.suite, GROUP, case.threads)
    limits = next(
        (r.figures for r in report.results if (r.case.suite, r.case.group, r.case.threads) == key),
        {},
    )
    shares = []
    if bandwidth := _bandwidth(limits, case.bytes):
        shares.append(case.bytes / timing.median / 1e9 / bandwidth)
    saves = re.search("winograd|strassen", timing.note) or (
        timing.kind == "fast" and "q4_0" in case.tags
    )
    peak = limits.get(f"{'int8' if 'int8' in case.tags else 'f32'} peak (GOP/s)")
    if saves:
        return next((value for value in shares if value >= 0.25), None)
    if peak:
        shares.append(case.operations / timing.median / 1e9 / peak)
    return max(shares, default=None)
