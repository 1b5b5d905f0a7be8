"""What a benchmark measures, the ratios that follow from it, and the JSON that holds it."""

from __future__ import annotations

import json
import statistics
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Case:
    """One piece of work, at one thread count."""

    suite: str
    group: str
    name: str
    threads: int
    # Words such as "f32" and "resident", which filters and criteria match.
    tags: tuple[str, ...] = ()
    # Of one call. A multiply-add is two operations; `bytes` is the least that must move.
    operations: int = 0
    bytes: int = 0

    @property
    def words(self) -> tuple[str, ...]:
        return (self.suite, self.group, self.name, *self.tags)

    def __str__(self) -> str:
        return f"{' '.join(self.words)} t{self.threads}"


@dataclass
class Timing:
    """One contestant's seconds for a call, in each round that it took part in."""

    name: str
    ours: bool
    kind: str = ""
    note: str = ""
    seconds: list[float] = field(default_factory=list)

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)


@dataclass(frozen=True)
class Ratio:
    """Our speed over a peer's, round by round: the median and the quartiles around it."""

    peer: Timing
    median: float
    low: float
    high: float


def paired_ratio(ours: Timing, peers: Iterable[Timing]) -> Ratio | None:
    """The ratio against the fastest of `peers`. One that left early was seen to be slower."""
    peers = list(peers)
    longest = max((len(peer.seconds) for peer in peers), default=0)
    ratios = []
    for peer in (peer for peer in peers if len(peer.seconds) == longest):
        rounds = [theirs / own for own, theirs in zip(ours.seconds, peer.seconds, strict=False)]
        if len(rounds) == 1:
            rounds *= 2
        low, median, high = statistics.quantiles(rounds, method="inclusive")
        ratios.append(Ratio(peer, median, low, high))
    return min(ratios, key=lambda ratio: ratio.median, default=None)


@dataclass
class Result:
    """A case with its timings, or with figures of other kinds, each named with its unit."""

    case: Case
    timings: list[Timing] = field(default_factory=list)
    figures: dict[str, float] = field(default_factory=dict)
    # Wrong results and crashes, each starting with the contestant's name.
    failures: list[str] = field(default_factory=list)

    def ours(self) -> list[Timing]:
        return [timing for timing in self.timings if timing.ours]

    def ratio(self, ours: Timing, accept: Callable[[Timing], bool] | None = None) -> Ratio | None:
        """Against the fastest peer that `accept` takes, by default the fastest of like kind."""

        def comparable(peer: Timing) -> bool:
            return peer.kind not in ("uncapped", "sorted") and (
                peer.kind != "fast" or ours.kind == "fast"
            )

        peers = (timing for timing in self.timings if not timing.ours)
        return paired_ratio(ours, filter(accept or comparable, peers))


@dataclass
class Report:
    """The results of one run, or of several merged."""

    setting: dict[str, str] = field(default_factory=dict)
    results: list[Result] = field(default_factory=list)

    def merge(self, later: Report) -> None:
        """Adds the results of `later`, which replace those of the same case."""
        self.setting |= later.setting
        by_case = {str(result.case): result for result in self.results + later.results}
        self.results = list(by_case.values())

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self), indent=1) + "\n")

    @staticmethod
    def load(path: Path) -> Report:
        stored = json.loads(path.read_text())
        results = [
            Result(
                Case(**entry["case"] | {"tags": tuple(entry["case"]["tags"])}),
                [Timing(**timing) for timing in entry["timings"]],
                entry["figures"],
                entry["failures"],
            )
            for entry in stored["results"]
        ]
        return Report(stored["setting"], results)
