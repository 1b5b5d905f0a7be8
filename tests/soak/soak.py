"""Overloads one server while other callers misbehave, and then judges how it held up.

Usage: soak.py [SECONDS]
"""

import collections
import contextlib
import functools
import json
import statistics
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from pathlib import Path

import numpy as np
import troublemakers
from front_ends import FRONT_ENDS, RefusedError
from harness import BIN, PATIENCE, Server, wait_until

import tilewire as tw

MIB = 1 << 20
MEMORY_LIMIT = 256 * MIB
STORE_LIMIT = 96 * MIB
FLAGS = ["--memory-limit", MEMORY_LIMIT, "--store-limit", STORE_LIMIT, "--max-queue", 24]
OVERLOAD = 4
PHASE_SECONDS = 4  # Short, so that whatever else the machine does affects both kinds alike.
SHAPE = "128,2048,2048"
BUSY = {"queue_full", "memory_busy", "store_busy"}
GAUGES = ["calls_in_flight", "calls_queued", "workers_busy", "memory_reserved_bytes", "connections"]


def load(server, shape, *arguments):
    """The report of `tilewire load`, or None if the server was too busy for its first call."""
    command = [BIN / "tilewire", "--server", server.address, "--retries", "0", "load", "--json"]
    command += ["--shape", shape, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, check=False, timeout=PATIENCE)
    assert done.stdout or "RESOURCE_EXHAUSTED" in done.stderr, done.stderr
    return json.loads(done.stdout or "null")


class Background:
    """Repeats each troublemaker in a thread of its own, and samples the server's memory."""

    def __init__(self, server, model):
        self.outcomes = collections.defaultdict(collections.Counter)
        self.resident = []
        self._server = server
        self._ended = threading.Event()
        callers = [  # With the mean pause between their calls, in seconds.
            ("mixed shapes", troublemakers.mixed_shapes, 0.05),
            ("bad requests", troublemakers.bad_request, 0.1),
            ("short deadlines", troublemakers.short_deadline, 0.1),
            ("store churn", troublemakers.StoreChurn(), 0.2),
            ("killed clients", troublemakers.KilledClient(server.address), 2),
            ("model replacements", model.replace, 3),
            ("broken HTTP", troublemakers.BrokenHttp(server), 0.3),
        ]
        for front_end in FRONT_ENDS:
            calls = functools.partial(model.call, server, front_end)
            callers.append((f"model calls ({front_end.__name__})", calls, 0.3))
        self._threads = [threading.Thread(target=self._watch_memory)] + [
            threading.Thread(target=self._repeat, args=(seed, *caller))
            for seed, caller in enumerate(callers)
        ]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self._ended.set()
        for thread in self._threads:
            thread.join()

    def _watch_memory(self):
        while not self._ended.wait(0.2) and self._server.running:
            self.resident.append(self._server.memory("VmRSS"))

    def _repeat(self, seed, name, call, pause):
        rng, outcomes = np.random.default_rng(seed), self.outcomes[name]
        while not self._ended.is_set():
            with tw.Client(self._server.address, timeout=PATIENCE, retries=0) as client:
                for _ in range(20):
                    if self._ended.wait(rng.uniform(0, 2 * pause)):
                        break
                    outcomes[outcome_of(call, client, rng)] += 1


def outcome_of(call, client, rng):
    try:
        call(client, rng)
    except (tw.Error, RefusedError, AssertionError, OSError) as error:
        if getattr(error, "reason", None) in BUSY:
            return "busy"
        traceback.print_exc()
        return "wrong"
    return "right"


class Phases:
    """The totals of all phases of one kind."""

    def __init__(self, server):
        self._server = server
        self._operations = self._seconds = 0
        self.errors = collections.Counter()

    def run(self, *pace):
        """Returns the calls a second that were offered."""
        report = None
        while report is None:
            before, start = self._server.metric("tilewire_operations_total"), time.monotonic()
            report = load(self._server, SHAPE, "--duration", f"{PHASE_SECONDS}s", *pace)
        self._operations += self._server.metric("tilewire_operations_total") - before
        self._seconds += time.monotonic() - start
        self.errors.update(report["errors"])
        offered = report["calls"] + sum(report["errors"].values())
        return offered / (PHASE_SECONDS if "--rate" in pace else report["seconds"])

    @property
    def operations_per_second(self):
        return self._operations / self._seconds


def judge_load(server, seconds):
    """Alternates between callers that just keep the workers busy and OVERLOAD times their rate."""
    level, overloaded, multiples = Phases(server), Phases(server), []
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        capacity = level.run("--concurrency", 2 * server.started["threads"])
        offered = overloaded.run("--rate", OVERLOAD * capacity, "--concurrency", 64)
        multiples.append(offered / capacity)
    multiple = statistics.mean(multiples)
    ratio = overloaded.operations_per_second / level.operations_per_second
    errors = level.errors + overloaded.errors
    capacity = f"{level.operations_per_second / 1e9:.1f} GOP/s"
    return [
        (multiple >= 0.9 * OVERLOAD, f"{multiple:.2f} times capacity in {len(multiples)} phases"),
        (ratio >= 0.85, f"completed work was {ratio:.2f} times that at capacity ({capacity})"),
        (errors.keys() <= BUSY, f"the load's refusals: {dict(errors)}"),
    ]


def judge_callers(outcomes):
    for name, counts in outcomes.items():
        yield counts["right"] > 0 and not counts["wrong"], f"{name}: {dict(counts)}"


def judge_memory(server, samples):
    peak = server.memory("VmHWM") / MEMORY_LIMIT
    yield peak <= 1.15, f"peak memory was {peak:.2f} times the limit"
    _, second, _, last = (np.median(quarter) for quarter in np.array_split(samples, 4))
    medians = f"{second / MIB:.0f} MiB in the second quarter, {last / MIB:.0f} MiB in the last"
    yield last <= second + 0.05 * MEMORY_LIMIT, f"median memory was {medians}"


def judge_gauges(server):
    def raised():
        return [gauge for gauge in GAUGES if server.metric(f"tilewire_{gauge}") != 0]

    with contextlib.suppress(AssertionError):
        wait_until(lambda: not raised(), "the server is idle")
    yield not raised(), f"gauges that are not back at zero: {raised()}"
    yield not server.metric("tilewire_errors_total", reason="internal"), "no internal error"
    evictions = server.metric("tilewire_store_evictions_total")
    yield evictions > 0, f"the store evicted {evictions:.0f} entries"
    loads = len(server.logged("model ready"))
    yield loads > 1, f"the model was loaded {loads} times"


def judge_scaling(server):
    """The server's CPU time for as much work in small calls as in ones ten times as large."""
    spent = collections.Counter()
    for _ in range(3):
        for rows, calls in [(128, 100), (1280, 10)]:
            before = server.metric("process_cpu_seconds_total")
            load(server, f"{rows},768,768", "--calls", calls - 1)  # It adds one to warm up.
            spent[rows] += server.metric("process_cpu_seconds_total") - before
    ratio = spent[1280] / spent[128]
    yield ratio <= 1.25, f"calls ten times as large took {ratio:.2f} times the CPU per operation"


def fill_store(server):
    """So that there are evictions from the start, and growth afterwards is not the store's."""
    with tw.Client(server.address) as client:
        for value in range(STORE_LIMIT // (2 * MIB)):
            client.put(np.full(2 * MIB, value, np.uint8), snapshot=False)


def soak(server, model, seconds):
    fill_store(server)
    with Background(server, model) as background:
        verdicts = judge_load(server, seconds)
    yield from verdicts
    yield from judge_callers(background.outcomes)
    yield from judge_memory(server, background.resident)
    yield from judge_gauges(server)
    yield from judge_scaling(server)
    status = server.stop()
    yield status == 0, f"the server ran to the end and exited with {status}"


def main(seconds=600):
    failures = 0
    with tempfile.TemporaryDirectory() as folder:
        model = troublemakers.ChangingModel(Path(folder, "models"))
        server = Server(folder, *FLAGS, "--model-dir", model.folder, "--http-listen", "127.0.0.1:0")
        try:
            for passed, finding in soak(server, model, float(seconds)):
                print("ok    " if passed else "FAILED", finding, flush=True)
                failures += not passed
        finally:
            if server.process.poll():
                print(f"FAILED the server exited with {server.process.returncode}:")
                print(server.log()[-4000:])
            server.kill()
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
