"""Times contestants in short alternating blocks, so that a noisy machine treats them alike."""

from __future__ import annotations

import contextlib
import math
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from .results import Timing

BLOCK_SECONDS = 0.003
# Beside a call this long, cold caches and first-use costs vanish, so the first call counts too.
LONG_CALL_SECONDS = 0.3
MIN_ROUNDS = 3
MAX_ROUNDS = 25
PARKING_SECONDS = 0.5


@dataclass
class Contestant:
    """One way of doing a case's work."""

    name: str
    # Makes that many calls back to back, and returns the seconds that they took.
    run: Callable[[int], float]
    ours: bool = False
    # "fast" gives up strict arithmetic, so only our "fast" is held against such a peer. The fastest
    # peer of each kind stays for all rounds.
    kind: str = ""
    note: str = ""
    # The processes whose threads must park before the next block.
    pids: Sequence[int] = field(default_factory=lambda: [os.getpid()])
    # Raises if the last call's result is wrong. It may return a remark for the note.
    check: Callable[[], str | None] | None = None


def looped(call: Callable[[], object]) -> Callable[[int], float]:
    """A contestant's `run` for a Python function."""

    def run(calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls):
            call()
        return time.perf_counter() - start

    return run


def _allow(pids: Iterable[int], cpus: set[int]) -> None:
    for task in (task for pid in pids for task in Path(f"/proc/{pid}/task").glob("*")):
        with contextlib.suppress(ProcessLookupError):
            os.sched_setaffinity(int(task.name), cpus)


@contextlib.contextmanager
def on_one_cpu(contestants: Iterable[Contestant]) -> Iterator[None]:
    """Keeps all the contestants' threads on the same CPU, since CPUs drift apart in speed."""
    pids = {pid for contestant in contestants for pid in contestant.pids}
    cpus = os.sched_getaffinity(0)
    _allow(pids, {max(cpus)})
    try:
        yield
    finally:
        _allow(pids, cpus)


def _is_running(pid: int) -> bool:
    for task in Path(f"/proc/{pid}/task").iterdir():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            state = (task / "stat").read_text().rpartition(")")[2].split()[0]
            if state == "R" and int(task.name) != threading.get_native_id():
                return True
    return False


def run_block(contestant: Contestant, calls: int) -> float:
    """The seconds for one call in a block of `calls`. Returns once spinning threads have parked."""
    seconds = contestant.run(calls) / calls
    deadline = time.monotonic() + PARKING_SECONDS
    while any(map(_is_running, contestant.pids)) and time.monotonic() < deadline:
        time.sleep(0.0002)
    return seconds


class Entrant:
    """A contestant that has made its first call and found the size of its blocks."""

    def __init__(self, contestant: Contestant) -> None:
        self.contestant = contestant
        self.timing = Timing(contestant.name, contestant.ours, contestant.kind, contestant.note)
        self._calls = 1
        first = run_block(contestant, 1)
        if first >= LONG_CALL_SECONDS:
            self.timing.seconds.append(first)
        else:
            self._resize(first)
        if contestant.check and (remark := contestant.check()):
            self.timing.note = f"{self.timing.note} {remark}".strip()

    def play(self) -> None:
        seconds = self._time_block()
        # The first call's set-up costs may have made the block far too short.
        while self._calls * seconds < BLOCK_SECONDS / 4:
            self._resize(seconds)
            seconds = self._time_block()
        self.timing.seconds.append(seconds)
        self._resize(seconds)

    def _time_block(self) -> float:
        if self._calls > 1:  # Wakes the threads and refills the caches.
            self.contestant.run(math.ceil(self._calls / 4))
        return run_block(self.contestant, self._calls)

    def _resize(self, seconds: float) -> None:
        self._calls = math.ceil(BLOCK_SECONDS / max(seconds, 1e-9))


def _noise(seconds: float, rounds: int) -> float:
    """How much slower than it is a peer may look at its best, on calls of about `seconds`."""
    if seconds >= LONG_CALL_SECONDS:
        return 1.05
    return 1.3 if rounds > 1 or seconds >= LONG_CALL_SECONDS / 10 else 4


def _contenders(entrants: list[Entrant]) -> list[Entrant]:
    """Ours, and the peers that may yet turn out the fastest of their kind."""

    def contends(timing: Timing) -> bool:
        rivals = (e.timing for e in entrants if not e.timing.ours and e.timing.kind == timing.kind)
        best = min(min(rival.seconds) for rival in rivals)
        return min(timing.seconds) <= best * _noise(best, len(timing.seconds))

    return [entrant for entrant in entrants if entrant.timing.ours or contends(entrant.timing)]


def alternate(entrants: list[Entrant], seconds: float) -> None:
    """Plays rounds for about `seconds`, in an order that reverses from each round to the next."""
    deadline = time.monotonic() + seconds
    for played in range(MAX_ROUNDS):
        if played >= MIN_ROUNDS and time.monotonic() >= deadline:
            break
        for entrant in reversed(entrants) if played % 2 else entrants:
            if len(entrant.timing.seconds) == played:
                entrant.play()
        entrants = _contenders(entrants)
