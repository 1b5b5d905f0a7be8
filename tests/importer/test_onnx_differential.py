"""Random small graphs give what ONNX Runtime and the onnx reference give.

`TILEWIRE_ONNX_SEEDS=1000:9000` tries other graphs.
"""

import os

import onnx
import pytest
import random_indexed_steps
import random_steps
from random_graphs import RandomGraph, agree

import tilewire as tw

FIRST, END = map(int, os.environ.get("TILEWIRE_ONNX_SEEDS", "0:400").split(":"))
GROUP = 50
STEPS = random_steps.STEPS + random_indexed_steps.STEPS


def faults_of(client, graph):
    yield from (f"the oracles differ at {dispute}" for dispute in graph.disputes)
    try:
        program = client.load_onnx(graph.model())
        for inputs, expected in zip(graph.feeds, graph.values[-1].arrays, strict=False):
            (actual,) = program.run(inputs).values()
            if not agree(actual, expected, graph.scale):
                yield f"the result of shape {expected.shape} is wrong"
    except tw.Error as error:
        yield error.message


@pytest.mark.parametrize("first", range(FIRST, END, GROUP))
def test_random_graphs_agree_with_both_oracles(client, first):
    reports = []
    for seed in range(first, min(first + GROUP, END)):
        graph = RandomGraph(seed, STEPS)
        if faults := list(faults_of(client, graph)):
            reports.append(f"seed {seed}: {faults}\n{onnx.printer.to_text(graph.model())}")
    assert not reports, "\n".join(reports)
