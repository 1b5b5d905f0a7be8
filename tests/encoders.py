"""What holds for any sentence encoder, be it a tiny one or a real one."""

from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
from harness import wait_until

import tilewire as tw


def assert_same_bits_in_any_company(start_server, model, rng, sentence):
    """Alone, in batches and with padding, at one and two threads, on each instruction set."""

    def embedding(program, batch, row, length):
        ids = rng.choice(sentence, (batch, length))
        ends = rng.integers(1, length + 1, (batch, 1))
        ids[row, : len(sentence)], ends[row] = sentence, len(sentence)
        mask = (np.arange(length) < ends).astype(np.int64)
        (embeddings,) = program.run({"input_ids": ids, "attention_mask": mask}).values()
        return embeddings[row].tobytes()

    companies = [(1, 0, len(sentence)), (1, 0, len(sentence) + 1), (5, 3, 37), (2, 1, 140)]
    found = {}
    with tw.Client(start_server().address) as client:
        isas = client.info().supported_isas
    for isa in isas:
        for threads in (1, 2):
            server = start_server("--isa", isa, "--threads", threads)
            with tw.Client(server.address) as client:
                program = client.load_onnx(model)
                for company in companies:
                    found[isa, threads, company] = embedding(program, *company)
            server.kill()
    first = next(iter(found.values()))
    assert [case for case, bits in found.items() if bits != first] == []
    return first


def assert_calls_are_batched(start_server, model, inputs):
    """Calls that wait for the one worker run as one, with the bits that each has alone."""
    server = start_server("--threads", 1)
    with tw.Client(server.address) as client, ThreadPoolExecutor(8) as callers:
        program = client.load_onnx(model)
        alone = program.run(inputs)

        def has_batched():
            for results in callers.map(program.run, [inputs] * 16):
                np.testing.assert_equal(results, alone)
            runs, calls = (server.metric(f"tilewire_batch_size_{x}") for x in ("count", "sum"))
            return calls > runs

        wait_until(has_batched, "calls run as one")


def assert_refused(program, inputs, name):
    with pytest.raises(tw.Error, match=name) as raised:
        program.run(inputs)
    assert raised.value.code == grpc.StatusCode.INVALID_ARGUMENT
