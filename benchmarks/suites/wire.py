"""What a remote call costs: beside a bare gRPC echo, beside the engine in process, and under load.

Each case runs the C++ client and the Python client against real servers on loopback.
"""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import reference
from harness import BIN, Server

from ..callers import Caller, Job, NativeCaller, PythonCaller
from ..pairing import Contestant
from ..results import Case, Result, paired_ratio
from ..serving import start_echo
from ..session import Session

MIB = 1 << 20
LANGUAGES = ("C++", "Python")


class Rig:
    """The servers, files and callers of one case, which all end with it."""

    def __init__(self, session: Session, case: Case, stack: ExitStack) -> None:
        self.session = session
        self.case = case
        self._stack = stack
        self._folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self._pids: list[int] = []
        self._rng = np.random.default_rng(0)

    def server(self, *flags: object, programs: Path = BIN) -> Server:
        folder = Path(tempfile.mkdtemp(dir=self._folder))
        sharing = ("--shared-memory-socket", folder / "regions")
        server = Server(folder, "--threads", self.case.threads, *sharing, *flags, programs=programs)
        self._stack.callback(server.kill)
        self._pids.append(server.process.pid)
        return server

    def echo_address(self) -> str:
        address, pid = start_echo(self.session, self._stack)
        self._pids.append(pid)
        return address

    def job(self, op: str, x_shape: tuple[int, ...], w_shape: tuple[int, ...] = ()) -> Job:
        """Operands of small integers, so that results can be compared exactly."""
        folder = Path(tempfile.mkdtemp(dir=self._folder))
        for name, shape in (("x", x_shape), ("w", w_shape)):
            np.save(folder / name, self._rng.integers(-4, 5, shape, np.int8).astype(np.float32))
        return Job(op, folder / "x.npy", folder / "w.npy")

    def caller(self, language: str, route: str, target: str, job: Job) -> Caller:
        if language == "Python":
            return PythonCaller(self._stack, route, target, job)
        program = self.session.build / "bin" / "tilewire-bench-caller"
        return NativeCaller(self._stack, program, route, target, job)

    def enter(
        self, name: str, caller: Caller, job: Job, callers: int = 1, ours: bool = True
    ) -> Contestant:
        """With several callers, one timed call stands for several from each."""
        each = 1 if callers == 1 else 8 * callers
        return Contestant(
            name,
            lambda calls: caller.time(calls * each, callers)[0] / each,
            ours=ours,
            kind=name.split()[0],  # Keeps each language's baseline in for all rounds.
            pids=[caller.pid, *self._pids],
            check=lambda: _check(caller, job),
        )

    def compare(self, contestants: list[Contestant], seconds: float = 4) -> Result:
        return self.session.compare(self.case, contestants, seconds, pin=False)

    def judge(self, title: str, must: float, aim: float, figure: Callable[[str], float]) -> None:
        """Adds a row to the table of goals, with a figure for each language."""
        figures = {language: figure(language) for language in LANGUAGES}
        goal = Case("wire", "goals", title, self.case.threads)
        self.session.record(goal, {"must": must, "aim": aim, **figures})


def _check(caller: Caller, job: Job) -> None:
    x, w = np.load(job.x, mmap_mode="r"), np.load(job.w)
    if job.op == "conv":
        expected = reference.conv(x.transpose(0, 3, 1, 2), w, pads=1).transpose(0, 2, 3, 1)
        reference.assert_same(caller.result(), expected)
        return
    rows = np.linspace(0, len(x) - 1, 50, dtype=int)
    reference.assert_same(caller.result()[rows], x[rows] @ w if job.op == "matmul" else x[rows])


def _speed_ratio(result: Result, name: str, baseline: str) -> float:
    timings = {timing.name: timing for timing in result.timings}
    if name not in timings or baseline not in timings:
        return float("nan")
    return paired_ratio(timings[name], [timings[baseline]]).median


def _beside_echo(rig: Rig, job: Job, echoed: Job) -> Callable[[str], float]:
    """Each client's speed over that of an echo in its own language."""
    address, echo = rig.server().address, rig.echo_address()
    contestants = []
    for language in LANGUAGES:
        bare = rig.caller(language, "echo", echo, echoed)
        contestants += [
            rig.enter(language, rig.caller(language, "inline", address, job), job),
            rig.enter(f"{language} echo", bare, echoed, ours=False),
        ]
    result = rig.compare(contestants)
    return lambda language: _speed_ratio(result, language, f"{language} echo")


def _tiny_product(rig: Rig) -> None:
    speed = _beside_echo(rig, rig.job("matmul", (8, 8), (8, 8)), rig.job("materialize", (8, 8)))
    rig.judge("8×8 product ÷ bare gRPC echo, latency", 1.3, 1.15, lambda name: 1 / speed(name))


def _bulk(rig: Rig) -> None:
    job = rig.job("materialize", (8192, 4096))
    rig.judge("256 MiB inline ÷ a unary echo, throughput", 3, 5, _beside_echo(rig, job, job))


def _beside_local(rig: Rig, job: Job) -> Result:
    address = rig.server().address
    local = rig.caller("C++", "local", str(rig.case.threads), job)
    remote = [
        rig.enter(f"{language} {name}", rig.caller(language, route, address, job), job)
        for language in LANGUAGES
        for name, route in (("TCP", "resident"), ("staged", "staged"), ("shared", "shared"))
    ]
    return rig.compare([rig.enter("in process", local, job, ours=False), *remote])


def _remote_product(rig: Rig) -> None:
    result = _beside_local(rig, rig.job("matmul", (1024, 1024), (1024, 1024)))

    def slowdown(route: str) -> Callable[[str], float]:
        return lambda language: 1 / _speed_ratio(result, f"{language} {route}", "in process")

    rig.judge("1024³, resident weights, TCP ÷ in process, time", 1.5, 1.2, slowdown("TCP"))
    rig.judge("the same over shared memory", 1.1, 1.03, slowdown("shared"))


def _remote_layer(rig: Rig) -> None:
    _beside_local(rig, rig.job("conv", (1, 56, 56, 64), (64, 64, 3, 3)))


def _batching(rig: Rig) -> None:
    job = rig.job("matmul", (1, 4096), (4096, 4096))
    servers = {"on": rig.server(), "off": rig.server("--max-batch", 1)}
    result = rig.compare(
        [
            rig.enter(
                f"{language} {mode}",
                rig.caller(language, "resident", server.address, job),
                job,
                callers=16,
                ours=mode == "on",
            )
            for language in LANGUAGES
            for mode, server in servers.items()
        ]
    )
    rig.judge(
        "16 callers of 1×4096×4096, batching on ÷ off, throughput",
        3,
        5,
        lambda language: _speed_ratio(result, f"{language} on", f"{language} off"),
    )


def _fairness(rig: Rig) -> None:
    address = rig.server().address
    long = rig.caller("C++", "resident", address, rig.job("matmul", (4096, 4096), (4096, 4096)))
    long.time(1)
    alone = long.time(1)[0]
    job = rig.job("matmul", (64, 64), (64, 64))
    p99, figures = {}, {"4096³ alone (ms)": alone * 1e3}
    for language in LANGUAGES:
        short = rig.caller(language, "inline", address, job)
        _check(short, job)
        latencies = []
        with ThreadPoolExecutor(1) as background:
            running = background.submit(long.time, 1)
            while not running.done():
                latencies += short.time(10)[1]
        running.result()
        p99[language] = np.percentile(latencies, 99)
        figures[f"{language} p99 (ms)"] = p99[language] * 1e3
        figures[f"{language} max (ms)"] = max(latencies) * 1e3
    rig.session.record(rig.case, figures)
    title = "p99 of 64³ calls while a 4096³ runs ÷ that product's time"
    rig.judge(title, 0.05, 0.01, lambda language: p99[language] / alone)


def _upload(rig: Rig) -> None:
    job = rig.job("materialize", (rig.case.bytes // 4096, 1024))
    address = rig.server().address
    callers = {language: rig.caller(language, "put", address, job) for language in LANGUAGES}
    rig.compare([rig.enter(name, caller, job) for name, caller in callers.items()], seconds=1)


def _concurrency(rig: Rig) -> None:
    callers = int(rig.case.name.split("_")[0])
    job = rig.job("matmul", (1, 1024), (1024, 1024))
    address = rig.server().address
    figures = {}
    for language in LANGUAGES:
        caller = rig.caller(language, "resident", address, job)
        _check(caller, job)
        seconds, latencies = caller.time(max(int(2000 * rig.session.effort), callers), callers)
        figures[f"{language} calls/s"] = len(latencies) / seconds
        for share in (50, 99):
            figures[f"{language} p{share} (ms)"] = np.percentile(latencies, share) * 1e3
    rig.session.record(rig.case, figures)


def _huge_operand(rig: Rig) -> None:
    job = rig.job("matmul", (1,), (1024, 16))
    # The file is sparse: only the rows that the check reads hold anything.
    x = np.lib.format.open_memmap(job.x, "w+", np.float32, (rig.case.bytes // 4096, 1024))
    rows = np.linspace(0, len(x) - 1, 50, dtype=int)
    x[rows] = reference.small(np.random.default_rng(0), (len(rows), 1024))
    x.flush()

    def peak_share(language: str) -> float:
        with ExitStack() as stack:
            own = Rig(rig.session, rig.case, stack)
            server = own.server("--memory-limit", "6GiB")
            _check(own.caller(language, "inline", server.address, job), job)
            peak = server.memory("VmHWM")
        return peak / (x.nbytes + (1024 + len(x)) * 16 * 4)

    rig.judge(
        "a 3 GiB operand: the server's peak memory ÷ operands and result", 1.3, 1.1, peak_share
    )


# The op, its operands' shapes, the route, and the number of callers.
_BASELINE_CALLS = {
    "8x8x8": ("matmul", (8, 8), (8, 8), "inline", 1),
    "64MiB": ("materialize", (4096, 4096), (), "inline", 1),
    "1024x1024x1024": ("matmul", (1024, 1024), (1024, 1024), "resident", 1),
    "1024x1024x1024_shared": ("matmul", (1024, 1024), (1024, 1024), "shared", 1),
    "1x1024x1024_16_callers": ("matmul", (1, 1024), (1024, 1024), "resident", 16),
}


def _beside_baseline(rig: Rig) -> None:
    """The same C++ client calls this version's server and the other's."""
    op, x_shape, w_shape, route, callers = _BASELINE_CALLS[rig.case.name]
    job = rig.job(op, x_shape, w_shape)
    servers = {"C++": rig.server(), "baseline": rig.server(programs=rig.session.baseline)}
    rig.compare(
        [
            rig.enter(
                name, rig.caller("C++", route, each.address, job), job, callers, name == "C++"
            )
            for name, each in servers.items()
        ]
    )


def _cases(session: Session) -> Iterator[tuple[Case, Callable[[Rig], None]]]:
    most = max(session.threads)
    for name in _BASELINE_CALLS if session.baseline else ():
        yield Case("wire", "baseline", name, most), _beside_baseline
    yield Case("wire", "latency", "8x8x8", most), _tiny_product
    yield Case("wire", "bulk", "256MiB", most, bytes=256 * MIB), _bulk
    for threads in session.threads:
        yield Case("wire", "remote", "1024x1024x1024", threads, operations=2 << 30), _remote_product
        layer = 2 * 56 * 56 * 64 * 64 * 9
        yield Case("wire", "remote", "56x56_64to64_k3", threads, operations=layer), _remote_layer
        yield Case("wire", "batching", "1x4096x4096", threads), _batching
        yield Case("wire", "fairness", "64x64x64", threads), _fairness
    for size in (1, 16, 256, 1024):
        yield Case("wire", "upload", f"{size}MiB", most, bytes=size * MIB), _upload
    for callers in (1, 4, 16, 64):
        yield Case("wire", "concurrency", f"{callers}_callers", most), _concurrency
    yield Case("wire", "huge", "3GiB", most, bytes=3072 * MIB), _huge_operand


def run(session: Session) -> None:
    for case, measure in _cases(session):
        if session.wants(case):
            with ExitStack() as stack:
                measure(Rig(session, case, stack))
