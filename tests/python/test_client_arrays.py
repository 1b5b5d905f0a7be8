"""Arrays whose memory is not their meaning, or that must not be written, give no wrong answer."""

import collections

import dask.array as da
import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided
from reference import assert_same

import tilewire as tw

ONES = np.ones((2, 2), np.float32)
MASKED = np.ma.array(ONES, mask=[[0, 1], [0, 0]])


class Wrapper:
    def __init__(self, array):
        self.array = array

    def __array__(self, dtype=None, copy=None):
        return self.array


class Exporter(Wrapper):
    """Exports DLPack before 1.0, which has no read-only flag, as JAX and older PyTorch do."""

    def __dlpack__(self, **_):
        return self.array.__dlpack__()

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    def __getitem__(self, key):
        return type(self)(self.array[key])


class LikeJax(Exporter):
    def __array__(self, dtype=None, copy=None):
        return np.broadcast_to(self.array, self.array.shape)

    def __setitem__(self, key, value):
        raise TypeError("immutable")


class LikeTorch(Exporter):
    """Its DLPack export drops a pending negation, and refuses a pending conjugation."""

    def __init__(self, array, *, neg=False, conj=False):
        super().__init__(array)
        self._neg, self._conj = neg, conj

    def is_neg(self):
        return self._neg

    def resolve_neg(self):
        return LikeTorch(-self.array) if self._neg else self

    def __dlpack__(self, **_):
        if self._conj:
            raise BufferError("the conjugate bit is set")
        return super().__dlpack__()

    def __array__(self, dtype=None, copy=None):
        if self._neg or self._conj:
            raise RuntimeError("a bit is set")
        return self.array

    def __setitem__(self, key, value):
        self.array[key] = value


@pytest.mark.parametrize(
    "operand",
    [
        MASKED,
        np.ma.array(ONES),
        list(MASKED),
        [(MASKED[0], ONES[0])],
        [[1.0, np.ma.masked], [1.0, 1.0]],
        collections.deque(MASKED),
        Wrapper(MASKED),
        [Wrapper(row) for row in MASKED],
        da.from_array(MASKED, asarray=False),
    ],
    ids=lambda operand: type(operand).__name__,
)
def test_a_masked_operand_is_refused(client, operand):
    g = tw.Graph()
    for use in (
        lambda: client.matmul(ONES, operand),
        lambda: client.matmul(ONES, ONES, add=operand),
        lambda: client.put(operand),
        lambda: tw.view(operand),
        lambda: g.input("x", "float32", (2, 2)) + operand,
        lambda: tw.dask.matmul(operand, ONES, client),
    ):
        with pytest.raises(tw.Error, match="masked.*filled"):
            use()


def test_a_pending_negation_is_applied(client):
    assert_same(client.materialize(LikeTorch(ONES, neg=True)), -ONES)
    for operand in ([LikeTorch(ONES, neg=True)], LikeTorch(ONES * 1j, conj=True)):
        with pytest.raises(tw.Error, match="bit is set"):
            client.materialize(operand)


@pytest.mark.parametrize(
    ("wrap", "cause"),
    [
        (np.ma.array, "masked"),
        (LikeJax, "immutable"),
        (Exporter, "immutable"),
        (lambda x: LikeTorch(x, neg=True), "resolve_neg"),
        (lambda x: LikeTorch(as_strided(x, strides=(0, 4))), "overlap"),
        (lambda x: as_strided(x, strides=(4, 4)), "overlap"),
        (lambda x: as_strided(x, strides=(8, 2)), "overlap"),
        (lambda x: as_strided(x, strides=(12, 12)), "overlap"),
    ],
)
def test_an_out_that_cannot_hold_the_result_is_left_alone(client, wrap, cause):
    memory = np.zeros((8, 2), np.float32)
    with pytest.raises(tw.Error, match=cause):
        client.matmul(ONES, ONES, out=wrap(memory[:2]))
    assert not memory.any()


def test_an_out_may_interleave_its_axes_or_be_a_mutable_foreign_array(client):
    x = np.arange(6, dtype=np.float32).reshape(3, 2)
    interleaved = as_strided(np.zeros(8, np.float32), (3, 2), (8, 12))
    for out in (interleaved, LikeTorch(np.zeros_like(x))):
        assert_same(np.asarray(client.materialize(x, out=out)), x)
    assert client.matmul([2.0], [3.0], out=LikeTorch(np.zeros(()))).array == 6


def test_two_outs_may_interleave_but_not_overlap(client):
    g = tw.Graph()
    x = g.input("x", "float32", (2,))
    program, memory = client.load(g, {"a": x + 1, "b": x + 2}), np.zeros(4, np.float32)
    program.run({"x": ONES[0]}, out={"a": memory[::2], "b": memory[1::2]})
    assert memory.tolist() == [2, 3, 2, 3]
    with pytest.raises(tw.Error, match="'a' and 'b' overlap"):
        program.run({"x": ONES[0]}, out={"a": memory[:2], "b": memory[1:3]})
