"""Where the time of a call to a model goes, when it follows a peer's call as it does in a round."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable
from statistics import median

import numpy as np

import tilewire as tw

from .callers import echo_call
from .pairing import Contestant, on_one_cpu, run_block
from .serving import start_echo
from .session import Session

MOST_ROUNDS = 15
SECONDS = 1.5
PRODUCTS = ("gemm", "gemv", "pointwise", "im2col", "winograd")

Run = Callable[[bool], tw.CallInfo]  # Its argument says whether to time the steps.


def profile(
    session: Session, run: Run, ours: Contestant, peer: Contestant, threads: int
) -> dict[str, float]:
    """Medians of the server's work, of the rest of the call, and of a bare echo of four bytes."""
    calls, works, echoes = [], [], []
    with contextlib.ExitStack() as stack:
        address, pid = start_echo(session, stack)
        echo = echo_call(stack, address, np.zeros(1, np.float32))
        echo()
        bare = Contestant("echo", ours.run, pids=[*ours.pids, pid])
        stack.enter_context(on_one_cpu([bare] if threads == 1 else []))
        deadline = time.monotonic() + SECONDS * session.effort
        while not calls or (len(calls) < MOST_ROUNDS and time.monotonic() < deadline):
            run_block(peer, 1)
            start = time.perf_counter()
            works.append(run(False).compute_seconds)
            calls.append(time.perf_counter() - start - works[-1])
            run_block(peer, 1)
            start = time.perf_counter()
            echo()
            echoes.append(time.perf_counter() - start)
        steps = run(True).steps

    products = [step for step in steps if step.algorithm.startswith(PRODUCTS)]
    in_products = sum(step.seconds for step in products)
    return {
        "work (ms)": median(works) * 1e3,
        "of that, products (%)": 100 * in_products / sum(step.seconds for step in steps),
        "their GOP/s": sum(step.operations for step in products) / in_products / 1e9,
        "rest of the call (ms)": median(calls) * 1e3,
        "bare echo (ms)": median(echoes) * 1e3,
    }
