"""Runs the suites, and writes report.json, summary.md, shapes.md and chart.png."""

from __future__ import annotations

import argparse
import importlib
import os
import pkgutil
import sys
from pathlib import Path

from . import setting, suites, tables
from .results import Report
from .session import Session, matches

SUITES = [module.name for module in pkgutil.iter_modules(suites.__path__)]

EXAMPLES = f"""\
A filter is a word that a case must have: its suite ({", ".join(SUITES)}), class, name or
a tag, as its line shows them. It may hold globs, alternatives (a,b) or a negation (^a).

examples:
  ./dev bench gemm conv
  ./dev bench gemm 1024x1024x1024 f32 resident --threads 1 --peers onednn --verbose
  ./dev bench conv resnet50 f32 last b1 '*_k3*'
  ./dev bench --baseline ../old/build/bin --peers none ^huge
  ./dev bench --merge build/bench/first/report.json build/bench/second/report.json
"""


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="./dev bench",
        description=__doc__,
        epilog=EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("filters", nargs="*", metavar="FILTER")
    add("--threads", type=int, action="append", help="by default 1 and all; may be repeated")
    add("--peers", default="*", metavar="FILTER", help="such as 'onednn*,mkl' or 'none'")
    add("--baseline", type=Path, metavar="BIN", help="another version's programs, as a peer")
    add("--effort", type=float, default=1.0, help="scales the time given to each case")
    add("--seed", type=int, default=0, help="for drawn shapes and sentences of mixed length")
    add("--verbose", action="store_true", help="show every peer, and what each library ran")
    add("--no-files", action="store_true", help="only print")
    add("--out", type=Path, default=Path("build/bench"), help="the folder for the files")
    add("--merge", type=Path, nargs="+", metavar="JSON", help="join reports instead of running")
    add("--build", type=Path, default=Path("build"), help=argparse.SUPPRESS)
    return parser.parse_intermixed_args()


def _run(options: argparse.Namespace, report: Report) -> None:
    # Suites are alternatives even when they are named one by one.
    named = [text for text in options.filters if set(text.split(",")) <= set(SUITES)]
    session = Session(
        build=options.build.resolve(),
        threads=options.threads or sorted({1, len(os.sched_getaffinity(0))}),
        filters=[text for text in options.filters if text not in named],
        peer_filters=[options.peers],
        baseline=options.baseline and options.baseline.resolve(strict=True),
        effort=options.effort,
        seed=options.seed,
        on_result=lambda result: print(
            tables.progress(report, result, options.verbose), flush=True
        ),
        report=report,
    )
    for name in SUITES:
        if matches([name], [",".join(named) or "*"]):
            importlib.import_module(f"{suites.__name__}.{name}").run(session)


def _write(report: Report, folder: Path) -> None:
    from . import chart  # Matplotlib takes a second to import.

    folder.mkdir(parents=True, exist_ok=True)
    report.save(folder / "report.json")
    (folder / "summary.md").write_text(tables.summary(report))
    (folder / "shapes.md").write_text(tables.shapes(report))
    if tables.ratios_by_class(report):
        chart.draw(report, folder / "chart.png")
    print(f"Wrote the report to {folder}")


def main() -> int:
    options = _parse()
    report = Report()
    try:
        if options.merge:
            for path in options.merge:
                report.merge(Report.load(path))
        else:
            report.setting = setting.describe(options.build) | {"Seed": str(options.seed)}
            _run(options, report)
    finally:  # An interrupted run keeps what it has measured.
        if report.results and not options.no_files:
            _write(report, options.out)
    if not report.results:
        sys.exit("No case matches the filters.")
    print("\n" + tables.verdicts(report))
    return 1 if any(result.failures for result in report.results) else 0


if __name__ == "__main__":
    sys.exit(main())
