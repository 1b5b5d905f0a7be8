"""Enters Tilewire's engine and every peer that can do a piece of work, like with like."""

from __future__ import annotations

import contextlib
import tempfile
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import permutations
from pathlib import Path

from . import limits
from .native_worker import NativeWorker
from .pairing import Contestant
from .results import Case, Result
from .session import Session
from .work import Layer, Work

# Tilewire has no AMX kernels, so these libraries run both with and without theirs.
AMX_CAPS = {
    "onednn": {"ONEDNN_MAX_CPU_ISA": "AVX512_CORE_BF16"},
    "mkl": {"MKL_ENABLE_INSTRUCTIONS": "AVX512_E3"},
}
# The limits are measured this often and the highest kept, since a slow spell would flatter shares.
LIMITS_SECONDS = 40
# A peer this many times slower than another of its kind on a large product skips the huge ones.
OUTCLASSED = 4


@dataclass(frozen=True)
class Event:
    """Work to be timed at each thread count."""

    group: str
    work: Work
    tags: tuple[str, ...]
    resident: bool = True
    # Whether `fast` math is timed too.
    fast: bool = False


def _peers(event: Event) -> dict[str, str]:
    """The names and kinds of the peers that have code for an event's type of work."""
    conv = isinstance(event.work.shape, Layer)
    if event.work.dtype == "q4_0":
        return {"onnxruntime": "", "onnxruntime_int8": "fast"}
    if event.work.dtype == "bf16":
        return {"onednn": "", "mkl": ""}
    names = ["onednn", "onnxruntime"] + (["onednn_reordered"] if conv else ["mkl"])
    names += [] if conv or event.resident else ["onednn_gemm"]
    if event.work.dtype == "int8":
        exact = [] if conv else ["onnxruntime_u8u8", "gemmlowp"]
        return dict.fromkeys(names, "saturating") | dict.fromkeys(exact, "exact")
    peers = dict.fromkeys(names + (["ncnn"] if conv else ["openblas", "blis"]), "")
    return peers | ({"ncnn_winograd": "fast"} if conv and event.fast else {})


class Arena:
    """The processes and files that one suite's events share."""

    def __init__(self, session: Session, folder: Path) -> None:
        self._session = session
        self._folder = folder
        self._workers: dict[tuple[str, int, bool], NativeWorker] = {}
        self._written: Work | None = None
        self._outclassed: set[tuple[str, str]] = set()
        self._amx = "amx_tile" in Path("/proc/cpuinfo").read_text()

    def close(self) -> None:
        for worker in self._workers.values():
            worker.close()

    def compare(self, event: Event, case: Case, seconds: float) -> None:
        result = self._session.compare(case, self._contestants(event, case.threads), seconds)
        peers = [timing for timing in result.timings if not timing.ours]
        for slow, fast in permutations(peers if event.group == "large" else [], 2):
            if slow.kind == fast.kind != "exact" and slow.median > OUTCLASSED * fast.median:
                self._outclassed.add((slow.name, event.work.dtype))

    def _contestants(self, event: Event, threads: int) -> Iterator[Contestant]:
        if self._written is not event.work:
            self._written = event.work
            for name, operand in event.work.operands.items():
                operand.tofile(self._folder / name)
        for math in ("strict", "fast") if event.fast else ("strict",):
            kind = "fast" if math == "fast" else ""
            if ours := self._native(math, kind, event, threads):
                ours.ours = True
                yield ours
            if self._session.baseline and (old := self._native(math, kind, event, threads, True)):
                old.name = f"baseline_{math}"
                yield old
        for name, kind in _peers(event).items():
            spared = "huge" in event.tags and (name, event.work.dtype) in self._outclassed
            if self._session.wants_peer(name) and not spared:
                yield from filter(None, self._peer(name, kind, event, threads))

    def _peer(self, name: str, kind: str, event: Event, threads: int) -> list[Contestant | None]:
        # These two take long to import, which a run that filters them out need not pay.
        if name.startswith("onnxruntime"):
            from . import onnxruntime_peer

            return [onnxruntime_peer.enter(name, kind, event.work, event.resident, threads)]
        if name.startswith("ncnn"):
            from . import ncnn_peer

            return [ncnn_peer.enter(name, kind, event.work, threads, self._folder)]
        entries = [self._native(name, kind, event, threads)]
        if (
            self._amx
            and name in AMX_CAPS
            and (free := self._native(name, "uncapped", event, threads))
        ):
            free.name += "_amx"
            entries.append(free)
        return entries

    def _native(
        self, method: str, kind: str, event: Event, threads: int, baseline: bool = False
    ) -> Contestant | None:
        if baseline:
            library, program = "baseline", self._session.baseline / "tilewire-bench"
        elif method in ("strict", "fast"):
            library, program = "tilewire", self._session.build / "bin/tilewire-bench"
        else:
            library = method.partition("_")[0]
            program = self._session.build / "bin/tilewire-bench-peers"
        capped = self._amx and kind != "uncapped"
        if (library, threads, capped) not in self._workers:
            environment = {"OMP_NUM_THREADS": str(threads)}
            environment |= AMX_CAPS.get(library, {}) if capped else {}
            self._workers[library, threads, capped] = NativeWorker(program, environment)
        work = event.work
        load = (
            f'load "{self._folder}" {work.shape.arguments} --type {work.dtype} --threads {threads}'
        )
        load += "" if event.resident else " --inline"
        return self._workers[library, threads, capped].enter(method, load, work, kind)


def _cases(session: Session, suite: str, events: Iterable[Event]) -> Iterator[tuple[Event, Case]]:
    for event in events:
        work = event.work
        tags = (work.dtype, *event.tags)
        for threads in session.threads:
            case = Case(
                suite, event.group, work.shape.name, threads, tags, work.operations, work.bytes
            )
            if session.wants(case):
                yield event, case


class Peaks:
    """A suite's results for the limits, one for each thread count."""

    def __init__(self, session: Session, suite: str) -> None:
        self._session = session
        self._suite = suite
        self._results: dict[int, Result] = {}
        self._due: dict[int, float] = {}

    def refresh(self, threads: int) -> None:
        if time.monotonic() < self._due.get(threads, 0):
            return
        self._due[threads] = time.monotonic() + LIMITS_SECONDS
        figures = limits.measure(self._session.build, threads)
        if kept := self._results.get(threads):
            kept.figures = {name: max(value, figures[name]) for name, value in kept.figures.items()}
        else:
            machine = Case(self._suite, limits.GROUP, "machine", threads)
            self._results[threads] = self._session.record(machine, figures)


def run_events(session: Session, suite: str, events: Iterable[Event], seconds: float) -> None:
    """Times the selected events for about `seconds` each, and the limits with them."""
    peaks = Peaks(session, suite)
    with (
        tempfile.TemporaryDirectory(prefix="tilewire-bench-") as folder,
        contextlib.closing(Arena(session, Path(folder))) as arena,
    ):
        for event, case in _cases(session, suite, events):
            peaks.refresh(case.threads)
            try:
                arena.compare(event, case, seconds)
            except Exception as error:  # A crash must not cost the rest of a long run.
                session.add(Result(case, failures=[str(error)]))
