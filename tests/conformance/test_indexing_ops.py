"""Gathers, scatters and triangles, against NumPy's indexing."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from harness import wait_until
from nodes import apply, assert_identical, draw, evaluate, load
from reference import ALL_DTYPES, INTEGERS, scrambled

import tilewire as tw

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

COMBINES = {
    "replace": lambda _, new: new,
    "add": np.add,
    "multiply": np.multiply,
    "maximum": np.maximum,
    "minimum": np.minimum,
}
SCATTERS = [("replace", dtype) for dtype in ALL_DTYPES] + [
    (combine, dtype)
    for combine in list(COMBINES)[1:]
    for dtype in [np.float32, np.float64, *INTEGERS]
]


def indices_into(rng, lengths, shape):
    lengths = np.asarray(lengths)
    return scrambled(
        rng, np.asarray(rng.integers(-lengths, lengths, shape), rng.choice(["i1", "i4", "i8"]))
    )


def along(indices, axis):
    """The coordinates that each element of `indices` stands for."""
    coordinates = list(np.indices(indices.shape))
    coordinates[axis] = indices
    return tuple(coordinates)


@pytest.mark.parametrize("dtype", ALL_DTYPES)
def test_gather(client, rng, dtype):
    x = draw(rng, (5, 7, 19), dtype)
    for axis in (0, 1, -1):
        for shape in [(), (40,), (2, 3), (0, 2)]:
            indices = indices_into(rng, x.shape[axis], shape)
            for table in (x, scrambled(rng, x)):
                assert_identical(
                    apply(client, "gather", table, indices, axis=axis), x.take(indices, axis)
                )


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
@pytest.mark.parametrize("table_type", [np.int8, np.uint8, np.float32])
def test_bytes_index_a_table_of_256(client, rng, table_type, dtype):
    table = draw(rng, (256,), table_type)
    for shape in [(), (0, 3), (257,), (3, 70, 211)]:
        indices = np.asarray(rng.integers(0, 256, shape)).astype(dtype)
        for operands in ((table, indices), (scrambled(rng, table), scrambled(rng, indices))):
            assert_identical(apply(client, "gather", *operands), table.take(indices))


def test_a_byte_beyond_a_shorter_table_is_out_of_range(client):
    with pytest.raises(tw.Error, match="index 255 is out of range"):
        apply(client, "gather", np.zeros(255, np.uint8), np.uint8([0, 255]))


def test_a_table_may_be_resident_or_any_view(client, rng):
    table, ids = draw(rng, (3000, 96), np.float16), rng.integers(0, 3000, (4, 500))
    assert_identical(evaluate(client, lambda g, i: g.gather(table, i), ids), table[ids])
    view = tw.view(table).T.reshape(3000, 96).pad([(0, 0), (1, 2)], 7)
    expected = np.pad(table.T.reshape(3000, 96), [(0, 0), (1, 2)], constant_values=7)[ids]
    assert_identical(evaluate(client, lambda g, i: g.gather(view, i), ids), expected)


@pytest.mark.parametrize(
    "index",
    [
        lambda x, i: x[i],
        lambda x, i: x[:, i],
        lambda x, i: x[..., i, None],
        lambda x, i: x[None, 1:, i, ::2],
        lambda x, i: x[1, i],
        lambda x, i: x[1, :, i],
        lambda x, i: x[:, 1, ..., i],
        lambda x, _: x[:, [2, 0]],
    ],
)
def test_indexing_by_a_tensor_is_numpys(client, rng, index):
    x, i = draw(rng, (4, 5, 6), np.float32), rng.integers(-4, 4, (2, 3))
    assert_identical(evaluate(client, lambda _, *inputs: index(*inputs), x, i), index(x, i))


@pytest.mark.parametrize("dtype", ALL_DTYPES)
def test_gather_elements(client, rng, dtype):
    x = scrambled(rng, draw(rng, (5, 7, 19), dtype))
    for axis, shape in [(0, (9, 7, 19)), (1, (4, 2, 3)), (-1, (5, 7, 40)), (1, (5, 0, 19))]:
        indices = indices_into(rng, x.shape[axis], shape)
        assert_identical(
            apply(client, "gather_elements", x, indices, axis=axis), x[along(indices, axis)]
        )


@pytest.mark.parametrize("dtype", ALL_DTYPES)
@pytest.mark.parametrize(
    ("batch_axes", "shape"),
    [(0, (3,)), (0, (4, 6, 2)), (0, (0, 1)), (1, (5, 4, 2)), (2, (5, 7, 1))],
)
def test_gather_nd(client, rng, dtype, batch_axes, shape):
    x, depth = scrambled(rng, draw(rng, (5, 7, 19), dtype)), shape[-1]
    indices = indices_into(rng, x.shape[batch_axes:][:depth], shape)
    coordinates = (*np.indices(shape[:-1])[:batch_axes], *np.moveaxis(indices, -1, 0))

    def build(g, x, i):
        return g.gather_nd(x, i.reshape(*i.shape[:-1], depth), batch_axes)

    assert_identical(evaluate(client, build, x, indices), x[coordinates])


@pytest.mark.parametrize(("combine", "dtype"), SCATTERS)
def test_scatters_apply_their_updates_in_order(client, rng, combine, dtype):
    x = scrambled(rng, draw(rng, (5, 7, 19), dtype))
    for shape in [(12, 1), (4, 9, 2), (300, 3), (0, 2)]:
        indices = indices_into(rng, x.shape[: shape[-1]], shape)
        updates, expected = draw(rng, shape[:-1] + x.shape[shape[-1] :], dtype), x.copy()
        for position in np.ndindex(shape[:-1]):
            target = tuple(indices[position])
            expected[target] = COMBINES[combine](expected[target], updates[position])
        assert_identical(
            apply(client, "scatter_nd", x, indices, updates, combine=combine), expected
        )

    for axis, shape in [(0, (9, 3, 4)), (-1, (2, 7, 30)), (1, (5, 0, 19))]:
        indices = indices_into(rng, x.shape[axis], shape)
        updates, expected = scrambled(rng, draw(rng, shape, dtype)), x.copy()
        for *target, update in zip(
            *(a.flat for a in (*along(indices, axis), updates)), strict=True
        ):
            expected[tuple(target)] = COMBINES[combine](expected[tuple(target)], update)
        actual = apply(client, "scatter_elements", x, indices, updates, axis=axis, combine=combine)
        assert_identical(actual, expected)


@pytest.mark.parametrize("dtype", ALL_DTYPES)
@pytest.mark.parametrize("op", ["tril", "triu"])
def test_triangles(client, rng, op, dtype):
    function = getattr(np, op)
    for shape in [(2, 5, 37), (300, 200), (0, 4)]:
        x = scrambled(rng, draw(rng, shape, dtype))
        for diagonal in (0, 2, -3, 400):
            assert_identical(apply(client, op, x, diagonal=diagonal), function(x, diagonal))
    x = draw(rng, (3, 8), dtype)
    by_formula = evaluate(client, lambda g, x: getattr(g, op)(x, x.shape[1] - x.shape[0]), x)
    assert_identical(by_formula, function(x, 5))
    for diagonal, beyond in [(2**48, 9), (-(2**48), -9)]:
        assert_identical(apply(client, op, x, diagonal=diagonal), function(x, beyond))


@pytest.mark.parametrize("index", [5, -6, 2**32, 2**63 - 1, -(2**63)])
@pytest.mark.parametrize(
    "op", ["gather", "gather_elements", "gather_nd", "scatter_nd", "scatter_elements"]
)
def test_an_index_out_of_range_names_the_node(client, op, index):
    x, indices = np.ones((5, 1), np.float32), np.array([[0], [index], [1]])
    updates = [x[:3]] * op.startswith("scatter")
    with pytest.raises(tw.Error, match=f'INVALID_ARGUMENT: node "pick".*{index}'):
        apply(client, op, x, indices, *updates, name="pick")


def test_no_index_fits_an_empty_axis(client):
    with pytest.raises(tw.Error, match='INVALID_ARGUMENT: node "pick"'):
        apply(client, "gather", np.ones((0, 4), np.float32), np.array([0]), name="pick")


@pytest.mark.parametrize(("bad", "node"), [(100, "rows"), (0, "share")])
def test_in_a_batch_only_the_caller_with_bad_data_fails(start_server, rng, bad, node):
    server = start_server("--threads", 1)
    table, w = (rng.integers(-4, 5, shape).astype("f4") for shape in [(100, 2048), (2048, 4096)])

    def build(g, ids):
        return g.gather(table, g.truncate_divide(ids * ids, ids, name="share"), name="rows") @ w

    def call(index):
        ids = np.array([bad if index % 8 == 5 else 1 + index % 99, 7])
        if ids[0] != bad:
            return assert_identical(run(ids), table[ids] @ w)
        with pytest.raises(tw.Error, match=f'INVALID_ARGUMENT: node "{node}"'):
            return run(ids)

    with tw.Client(server.address) as client, ThreadPoolExecutor(16) as pool:
        run = load(client, build, np.zeros(2, int))

        def has_batched():
            list(pool.map(call, range(200)))
            runs, total = (server.metric(f"tilewire_batch_size_{x}") for x in ("count", "sum"))
            return total > runs

        wait_until(has_batched, "calls run as one")
