"""What a suite is handed: the filters, the paths, and the place for its results."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

from .pairing import Contestant, Entrant, alternate, on_one_cpu
from .results import Case, Report, Result


def matches(words: Sequence[str], filters: Iterable[str]) -> bool:
    """Whether each filter names one of `words`. A filter is globs joined by commas, or `^` that."""

    def holds(text: str) -> bool:
        patterns = text.removeprefix("^").split(",")
        found = any(fnmatchcase(word, pattern) for word in words for pattern in patterns)
        return found != text.startswith("^")

    return all(map(holds, filters))


@dataclass
class Session:
    # Holds bin/tilewire-server and bin/tilewire-bench.
    build: Path
    # The thread counts to run each case at: by default 1 and all.
    threads: Sequence[int]
    filters: Sequence[str] = ()
    peer_filters: Sequence[str] = ()
    # The folder of another version's two programs, which then run as peers named "baseline".
    baseline: Path | None = None
    # Scales the time that each case is given.
    effort: float = 1.0
    # Draws the shapes of the suite "drawn", and the lengths of mixed sentences.
    seed: int = 0
    on_result: Callable[[Result], None] = lambda _: None
    report: Report = field(default_factory=Report)

    def wants(self, case: Case) -> bool:
        """Whether the filters select `case`. Ask before preparing anything for it."""
        return matches(case.words, self.filters)

    def wants_peer(self, name: str) -> bool:
        return name.startswith("baseline") or matches([name], self.peer_filters)

    def compare(
        self, case: Case, contestants: Iterable[Contestant], seconds: float = 1.0, pin: bool = True
    ) -> Result:
        """Checks the contestants, then alternates them for about `seconds`.

        A case of one thread runs on one CPU, unless `pin` is false.
        """
        chosen = [one for one in contestants if one.ours or self.wants_peer(one.name)]
        result = Result(case)
        entrants = []
        with on_one_cpu(chosen if pin and case.threads == 1 else []):
            for contestant in chosen:
                try:
                    entrants.append(Entrant(contestant))
                except Exception as error:  # One wrong result must not cost the rest of a long run.
                    result.failures.append(f"{contestant.name}: {error}")
            alternate(entrants, seconds * self.effort)
        result.timings = [entrant.timing for entrant in entrants]
        return self.add(result)

    def record(self, case: Case, figures: Mapping[str, float]) -> Result:
        """Keeps figures that are no paired comparison, such as {"p99 (us)": 310.0}."""
        return self.add(Result(case, figures=dict(figures)))

    def add(self, result: Result) -> Result:
        self.report.results.append(result)
        self.on_result(result)
        return result
