"""A program that forks with a client in use: `forking.py ADDRESS blocking|asyncio`."""

import asyncio
import gc
import os
import signal
import sys
import traceback

import pytest

import tilewire as tw

address, style = sys.argv[1:]
client = (tw.AsyncClient if style == "asyncio" else tw.Client)(address, timeout=30, retries=0)
finish = asyncio.run if style == "asyncio" else lambda outcome: outcome
inherited = client.empty(1 << 16)
inherited[...] = 7


def check_own_answers(value):
    own = client.empty(1 << 16)
    own[...] = value
    for x in [own, own.copy(), inherited] * 7:
        y, info = finish(client.materialize(x, return_info=True))
        assert info.transport == "shared_memory"
        assert (y == (7 if x is inherited else value)).all()


def child(index):
    signal.alarm(60)
    check_own_answers(index)
    with pytest.raises(tw.Error, match="forked"):
        finish(client.materialize(inherited + 1, out=inherited))
    finish(client.close())
    gc.collect()


check_own_answers(-1)
children = []
for index in range(4):
    if (pid := os.fork()) == 0:
        try:
            child(index)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    children.append(pid)
check_own_answers(-2)
assert [os.waitpid(pid, 0)[1] for pid in children] == [0] * 4
check_own_answers(-3)
