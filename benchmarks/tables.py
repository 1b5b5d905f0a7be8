"""A report as text: a line for each result while it runs, and Markdown tables afterwards."""

from __future__ import annotations

import statistics
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise

from . import goals, limits
from .results import Case, Ratio, Report, Result, Timing


def _table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = ["| " + " | ".join(map(str, row)) + " |" for row in rows]
    rule = "|" + "---|" * len(header)
    return "\n".join(["| " + " | ".join(header) + " |", rule, *lines]) if lines else ""


def _sections(sections: Iterable[tuple[str, str]]) -> str:
    return "\n".join(f"## {title}\n\n{body}\n" for title, body in sections if body)


def _number(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"


def _duration(seconds: float) -> str:
    return f"{_number(seconds * 1e3)} ms" if seconds >= 1e-3 else f"{_number(seconds * 1e6)} µs"


def _speed(case: Case, timing: Timing) -> str:
    if case.operations:
        return f"{_number(case.operations / timing.median / 1e9)} GOP/s"
    return f"{_number(case.bytes / timing.median / 1e9)} GB/s" if case.bytes else ""


def _versus(ratio: Ratio) -> str:
    return f"{ratio.median:.2f}× {ratio.peer.name} ({ratio.low:.2f}–{ratio.high:.2f})"


def _cell(report: Report, result: Result, ours: Timing) -> str:
    """Time, speed, share of the limit, and ratios against the fastest and the special peers."""
    parts = [_duration(ours.median), _speed(result.case, ours)]
    share = limits.share(report, result.case, ours)
    parts.append(f"{share:.0%}" if share else "–")
    ratios = [
        result.ratio(ours),
        *(
            result.ratio(ours, lambda peer, kind=kind: peer.kind == kind)
            for kind in ("exact", "uncapped", "sorted")
        ),
    ]
    parts += dict.fromkeys(_versus(ratio) for ratio in ratios if ratio)
    return ", ".join(filter(None, parts))


def progress(report: Report, result: Result, verbose: bool) -> str:
    lines = [f"{result.case}  {t.name}: {_cell(report, result, t)}" for t in result.ours()]
    if result.figures:
        figures = (f"{name} {_number(value)}" for name, value in result.figures.items())
        lines.append(f"{result.case}  {', '.join(figures)}")
    if verbose:
        lines += (
            f"    {t.name:17} {_duration(t.median):>9} {_speed(result.case, t):>11}"
            f"  {len(t.seconds):2} rounds  {t.note}"
            for t in sorted(result.timings, key=lambda timing: timing.median)
        )
    return "\n".join(lines + [f"{result.case}  FAILED {failure}" for failure in result.failures])


def _label(case: Case) -> str:
    return " ".join((case.name, *case.tags))


def _goals(report: Report) -> str:
    header = ["Goal", "Threads", "Shapes", "Must", "Aim", "Mean", "With limit rule", "Worst shape"]
    rows = (
        (
            standing.goal.title,
            standing.threads,
            len(standing.scores),
            standing.goal.must,
            standing.goal.aim or "",
            f"{standing.mean:.2f}",
            f"{standing.credited_mean:.2f}",
            f"{standing.worst.ratio:.2f} ({_label(standing.worst.case)})",
            f"{len(standing.below_floor)} below {standing.goal.floor}",
            standing.verdict,
        )
        for standing in goals.standings(report)
    )
    return _table([*header, "Floor", "Verdict"], rows)


def _narrowing(report: Report) -> str:
    rows = (
        (threads, *map(_duration, row), "met" if all(a > b for a, b in pairwise(row)) else "missed")
        for threads, row in goals.narrowing(report).items()
    )
    return _table(["Threads", *goals.NARROWING, "Each faster than the last"], rows)


def _wire_goals(report: Report) -> str:
    """The C++ client is judged. A goal whose aim is below its must is an upper bound."""

    def row(result: Result) -> Sequence[object]:
        must, aim, native, python = (result.figures[k] for k in ("must", "aim", "C++", "Python"))
        sign, bound = (-1, "≤") if aim < must else (1, "≥")
        met = sign * native >= sign * must
        verdict = "aim met" if sign * native >= sign * aim else "met" if met else "missed"
        figures = (f"{bound} {must}", f"{bound} {aim}", _number(native), _number(python))
        return (result.case.name, result.case.threads, *figures, verdict)

    rows = (row(r) for r in report.results if r.case.words[:2] == ("wire", "goals"))
    return _table(["Work", "Threads", "Must", "Aim", "C++", "Python", "Verdict"], rows)


def ratios_by_class(report: Report) -> dict[str, dict[int, list[float]]]:
    """The ratios against the fastest peer, by class of work and then by thread count."""
    classes: dict[str, dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
    for result in report.results:
        case = result.case
        for ours in result.ours():
            if ratio := result.ratio(ours):
                name = " ".join((case.suite, case.group, *case.tags[:2], ours.name))
                classes[name][case.threads].append(ratio.median)
    return dict(sorted(classes.items()))


def _classes(report: Report) -> str:
    classes = ratios_by_class(report)
    counts = sorted({threads for by_threads in classes.values() for threads in by_threads})

    def cell(ratios: list[float]) -> str:
        if not ratios:
            return ""
        return f"{statistics.geometric_mean(ratios):.2f} ({min(ratios):.2f}–{max(ratios):.2f})"

    rows = ((name, *(cell(row[threads]) for threads in counts)) for name, row in classes.items())
    return _table(["Class", *(f"Threads: {threads}" for threads in counts)], rows)


def _figures(results: Iterable[Result]) -> str:
    chosen = [result for result in results if result.figures]
    names = list(dict.fromkeys(name for result in chosen for name in result.figures))
    rows = (
        (
            f"{result.case.suite} {_label(result.case)}",
            result.case.threads,
            *(_number(result.figures[name]) if name in result.figures else "" for name in names),
        )
        for result in chosen
    )
    return _table(["Case", "Threads", *names], rows)


def verdicts(report: Report) -> str:
    """The goals, and whatever failed."""
    failures = (f"- {r.case}: {failure}" for r in report.results for failure in r.failures)
    return _sections(
        [
            ("Goals", _goals(report)),
            ("Resident 1×4096×4096 by type", _narrowing(report)),
            ("The wire", _wire_goals(report)),
            ("Failures", "\n".join(failures)),
        ]
    )


def summary(report: Report) -> str:
    """The setting, the verdicts, the limits, and each class against its fastest peers."""
    measured = (result for result in report.results if result.case.group == limits.GROUP)
    return "\n".join(
        [
            _sections([("Setting", _table(["", ""], report.setting.items()))]),
            verdicts(report),
            _sections(
                [
                    ("Limits", _figures(measured)),
                    ("Classes: geometric mean and range of the ratios", _classes(report)),
                ]
            ),
        ]
    )


def _shapes_of(report: Report, results: list[Result]) -> str:
    counts = sorted({result.case.threads for result in results})
    cells: dict[tuple[str, str], dict[int, str]] = defaultdict(dict)
    for result in results:
        for ours in result.ours():
            cells[_label(result.case), ours.name][result.case.threads] = _cell(report, result, ours)
    rows = ((*key, *(row.get(threads, "") for threads in counts)) for key, row in cells.items())
    timed = _table(["Case", "Tilewire", *(f"Threads: {threads}" for threads in counts)], rows)
    return "\n\n".join(filter(None, [timed, _figures(results)]))


def shapes(report: Report) -> str:
    """Every result, won or lost."""
    groups: dict[str, list[Result]] = defaultdict(list)
    for result in report.results:
        if result.case.group != limits.GROUP:
            groups[f"{result.case.suite}: {result.case.group}"].append(result)
    legend = (
        "Each cell holds the time of a call, its speed, the share of the nearer limit (arithmetic\n"
        "or memory), and the median ratio against the fastest peer with its quartiles. Above 1,\n"
        "Tilewire is faster. For int8 products, a second ratio is against the exact peers.\n\n"
    )
    return legend + _sections((title, _shapes_of(report, rows)) for title, rows in groups.items())
