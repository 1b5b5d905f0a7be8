"""Programs whose inputs have named axes, and the formulas that the client makes of them."""

import itertools

import numpy as np
import pytest

import tilewire as tw

BATCH, LENGTH = tw.Length("batch"), tw.Length("length")


def value_of(formula, **names):
    """Python's own reading of a formula."""
    return eval(str(formula), {"min": min, "max": max}, names)


def test_equal_formulas_compare_equal_and_constant_ones_are_integers():
    assert (BATCH + 1) * (LENGTH - 2) == BATCH * LENGTH + LENGTH - 2 * BATCH - 2
    assert BATCH * LENGTH * 768 // (BATCH * 64) == 12 * LENGTH
    assert LENGTH + 3 - LENGTH == 3
    assert tw.Length.min(LENGTH, LENGTH + 1) == LENGTH
    assert len({BATCH * 2, BATCH + BATCH, LENGTH}) == 2
    with pytest.raises(tw.Error, match="axis name 'two words'"):
        tw.Graph().input("x", "float32", ("two words",))


def test_random_formulas_have_the_value_of_the_same_arithmetic_on_integers(client, rng):
    operations = [
        lambda a, b: a + b,
        lambda a, b: a - b,
        lambda a, b: a * b,
        lambda a, b: a // tw.Length.max(b, 1),
        lambda a, b: a // tw.Length.min(b, -1),
        lambda a, b: a % tw.Length.max(b, 1),
        tw.Length.min,
        tw.Length.max,
    ]

    def draw(depth):
        if depth == 0:
            leaf = rng.integers(4)
            number = int(rng.integers(-4, 9))
            return lambda *names: names[leaf] if leaf < 2 else number
        operation, a, b = (
            operations[rng.integers(len(operations))],
            draw(depth - 1),
            draw(depth - 1),
        )
        return lambda *names: operation(a(*names), b(*names))

    formulas = [draw(rng.integers(1, 4)) for _ in range(200)]
    g = tw.Graph()
    g.input("x", "float32", (BATCH, LENGTH))
    lengths = [formula(BATCH, LENGTH) for formula in formulas]
    program = client.load(g, {"y": g.concat([g.arange(n, n + 1) for n in lengths])})
    for shape in [(0, 1), (1, 0), (3, 7), (8, 2)]:
        y = program.run({"x": np.zeros(shape, np.float32)})["y"]
        assert y.tolist() == [formula(*shape) for formula in formulas]


def test_the_shape_of_a_slice_is_numpys_at_every_length():
    x = tw.Graph().input("x", "float32", ("length",))
    bounds = [None, 0, 2, -2, 2**63 - 1, -(2**63), LENGTH // 2, LENGTH - 3, -LENGTH]
    for start, stop, step in itertools.product(bounds, bounds, [1, 3, -1, -2]):
        (sliced,) = x[start:stop:step].shape
        assert sliced is not None, (start, stop, step)
        for n in range(8):
            taken = slice(value_of(start, length=n), value_of(stop, length=n), step)
            assert value_of(sliced, length=n) == len(range(n)[taken]), (start, stop, step, n)


def test_shapes_follow_the_names_through_ops(client, rng):
    g = tw.Graph()
    x = g.input("x", "float32", ("batch", 3, "height", "width"))
    features = g.conv(x, np.ones((4, 3, 3, 3), np.float32), strides=2, pads=1)
    pooled = g.max_pool(features, 2, ceil_mode=True)
    joined = g.concat([pooled, pooled], 3).reshape(x.shape[0], 4, -1)
    outputs = {"features": features, "pooled": pooled, "joined": joined}
    program = client.load(g, outputs)
    for batch, height, width in [(1, 4, 5), (2, 9, 14)]:
        results = program.run({"x": rng.random((batch, 3, height, width), np.float32)})
        for name, value in outputs.items():
            shape = [value_of(n, batch=batch, height=height, width=width) for n in value.shape]
            assert tuple(shape) == results[name].shape


def test_one_program_serves_every_size(client, rng):
    table, token = rng.random((16, 6), np.float32), rng.random((1, 1, 6), np.float32)
    g = tw.Graph()
    x = g.input("x", "float32", ("batch", "length", 6))
    batch, length, _ = x.shape
    y = x + tw.view(table)[:length]
    assert y.shape == x.shape
    y = g.concat([tw.view(token).expand(batch, 1, 6), y], 1)
    heads = y.reshape(batch, length + 1, 2, 3).permute(0, 2, 1, 3)
    padded = x.pad([0, (0, -length % 4), 0], -1)
    program = client.load(g, {"heads": heads, "padded": padded, "last": x[:, length - 1]})

    for b, n in [(1, 1), (3, 5), (2, 16), (0, 4)]:
        given = rng.random((b, n, 6), np.float32)
        results = program.run({"x": given})
        joined = np.concatenate([np.broadcast_to(token, (b, 1, 6)), given + table[:n]], 1)
        np.testing.assert_array_equal(
            results["heads"], joined.reshape(b, n + 1, 2, 3).transpose(0, 2, 1, 3), strict=True
        )
        expected = np.pad(given, [(0, 0), (0, -n % 4), (0, 0)], constant_values=-1)
        np.testing.assert_array_equal(results["padded"], expected, strict=True)
        np.testing.assert_array_equal(results["last"], given[:, -1], strict=True)


@pytest.mark.parametrize("axes", [("batch", "length", 4), (None, None, 4), (None, None, None)])
@pytest.mark.parametrize(
    "key", [np.s_[:, None], np.s_[..., 0], np.s_[None, ..., None], np.s_[1, :, -1], np.s_[:, 2]]
)
def test_indexing_works_with_any_number_of_open_axes(client, rng, axes, key):
    g = tw.Graph()
    program = client.load(g, {"y": g.input("x", "float32", axes)[key]})
    x = rng.random((2, 3, 4), np.float32)
    np.testing.assert_array_equal(program.run({"x": x})["y"], x[key], strict=True)


def test_an_index_past_an_open_axis_fails_and_does_not_give_an_empty_result(client):
    g = tw.Graph()
    program = client.load(g, {"y": g.input("x", "float32", (None, None))[5]})
    with pytest.raises(tw.Error, match='output "y"'):
        program.run({"x": np.zeros((2, 3), np.float32)})


def test_a_mismatch_names_the_axis(client):
    g = tw.Graph()
    a, b = (g.input(name, "float32", ("batch", "length", 2)) for name in "ab")
    program = client.load(g, {"y": a + b})

    def run(*shapes):
        program.run({n: np.zeros(shape, np.float32) for n, shape in zip("ab", shapes, strict=True)})

    with pytest.raises(tw.Error, match=r'input "b": axis 1 \(length\) is 1, but it is 5'):
        run((2, 5, 2), (2, 1, 2))
    with pytest.raises(tw.Error, match=r'input "a": .* axis 2 is 3, not 2'):
        run((2, 5, 3), (2, 5, 2))


def test_a_name_that_no_input_has_is_refused_at_loading(client):
    g = tw.Graph()
    x = g.input("x", "float32", ("batch",))
    with pytest.raises(tw.Error, match='no axis of an input is called "length"'):
        client.load(g, {"y": x[:LENGTH]})
