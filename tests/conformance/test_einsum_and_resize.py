"""Einsum against NumPy, and resize against the reference that defines ONNX's op."""

import numpy as np
import pytest
from nodes import apply, assert_close, assert_identical, draw, evaluate, load
from onnx import helper
from onnx.reference import ReferenceEvaluator
from reference import ALL_DTYPES, FLOATS, normal, scrambled

import tilewire as tw

COORDINATES = [
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
]
TARGETS = [{"sizes": (9, 4)}, {"sizes": (1, 17)}, {"scales": (2, 0.5)}, {"scales": (0.73, 1.37)}]


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("ij,jk->ik", [(3, 40), (40, 5)]),
        ("ij,jk->ik", [(3, 0), (0, 5)]),
        ("ij,jk->ki", [(0, 4), (4, 5)]),
        ("kj,jB", [(3, 4), (4, 5)]),
        ("bhqd, bhkd -> bhqk", [(2, 3, 5, 8), (2, 3, 7, 8)]),
        ("bqc,bchw->bqhw", [(2, 5, 4), (1, 4, 3, 6)]),
        ("...ij,...jk", [(2, 1, 3, 4), (5, 4, 6)]),
        ("i...j->j...", [(3, 2, 4, 5)]),
        ("ij,ij->i", [(3, 1), (3, 4)]),
        ("ii->i", [(4, 4)]),
        ("bii", [(3, 4, 4)]),
        ("iij,jk->ik", [(3, 3, 4), (4, 2)]),
        ("ij->", [(3, 4)]),
        ("i,j", [(3,), (4,)]),
        ("i,i", [(7,), (7,)]),
        (",ij->ji", [(), (3, 4)]),
        ("ab,bc,cd->ad", [(2, 3), (3, 4), (4, 5)]),
        ("abx,cby->ca", [(2, 3, 4), (5, 3, 6)]),
    ],
)
def test_einsum(client, rng, equation, shapes, dtype):
    arrays = [scrambled(rng, rng.integers(-2, 3, shape).astype(dtype)) for shape in shapes]
    actual = evaluate(client, lambda g, *inputs: g.einsum(equation, *inputs), *arrays)
    expected = np.einsum(equation, *(x.astype(float) for x in arrays))
    assert actual.dtype == dtype
    np.testing.assert_array_equal(actual.astype(float), expected, strict=True)


@pytest.mark.parametrize(
    "equation",
    ["ij,ik->jk,", "ij", "ij,jk", "ijk,kl", "ij,kl->m", "ij,kl->ii", "i1,kl", "..i,kl", ""],
)
def test_a_wrong_equation_names_the_node(client, equation):
    x = np.ones((2, 3), np.float32)
    with pytest.raises(tw.Error, match='INVALID_ARGUMENT: node "sum"'):
        evaluate(client, lambda g, x: g.einsum(equation, x, x, name="sum"), x)


def resized(x, axes, sizes=None, scales=None, region=None, **options):
    names = {
        "coordinates": "coordinate_transformation_mode",
        "rounding": "nearest_mode",
        "cubic_coefficient": "cubic_coeff_a",
        "outside_value": "extrapolation_value",
    }
    given = {"x": x, "region": region, "scales": scales and np.float32(scales), "sizes": sizes}
    attributes = {names.get(key, key): value for key, value in options.items()}
    inputs = ["" if value is None else key for key, value in given.items()]
    node = helper.make_node("Resize", inputs, ["y"], axes=axes, **attributes)
    feeds = {key: np.asarray(given[key]) for key in inputs if key}
    return ReferenceEvaluator(node).run(None, feeds)[0]


@pytest.mark.parametrize("coordinates", COORDINATES)
@pytest.mark.parametrize(
    "options",
    [
        *({"rounding": r} for r in ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")),
        {"mode": "linear"},
        {"mode": "linear", "antialias": 1},
        {"mode": "cubic"},
        {"mode": "cubic", "cubic_coefficient": -0.5, "exclude_outside": 1},
        {"mode": "cubic", "antialias": 1},
    ],
    ids=str,
)
def test_resize(client, rng, coordinates, options):
    x = scrambled(rng, normal(rng, (2, 5, 8)))
    for target in TARGETS:
        arguments = {"axes": (1, 2), "coordinates": coordinates, **target, **options}
        expected = resized(x.astype(float), **arguments)
        assert_close(apply(client, "resize", x, **arguments), expected, np.float32)


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_a_crop_has_its_own_value_outside(client, rng, mode):
    x = normal(rng, (6, 7))
    arguments = {
        "axes": (0, 1),
        "sizes": (5, 9),
        "region": (0.125, -0.25, 0.75, 1.25),
        "mode": mode,
    }
    arguments |= {"coordinates": "tf_crop_and_resize", "outside_value": 10.0}
    assert_close(
        apply(client, "resize", x, **arguments), resized(x.astype(float), **arguments), np.float32
    )


@pytest.mark.parametrize("dtype", ALL_DTYPES)
def test_resize_takes_each_type_and_named_sizes(client, rng, dtype):
    x = draw(rng, (3, 5, 4), dtype)
    tripled = evaluate(client, lambda g, x: g.resize(x, (-1, 0), (x.shape[2] * 3, 6)), x)
    assert_identical(tripled, x.repeat(3, 2).repeat(2, 0))
    shifted = apply(
        client, "resize", x, axes=2, sizes=2, coordinates="tf_half_pixel_for_nn", rounding="floor"
    )
    assert_identical(shifted, x[..., 1::2])
    assert apply(client, "resize", x[:0], axes=1, scales=2).shape == (0, 10, 4)
    if dtype in FLOATS:
        arguments = {"axes": (0, 1, 2), "sizes": (4, 3, 7), "mode": "linear"}
        assert_close(
            apply(client, "resize", x, **arguments), resized(x.astype(float), **arguments), dtype
        )


@pytest.mark.parametrize("scale", [0.1, 0.6, 0.7, 1 / 3, 1.1, 1.3, 2.5, 0.123456])
def test_the_builder_foretells_a_scaled_length(client, scale):
    g = tw.Graph()
    x = g.input("x", "float32", (100,))
    fixed = {str(n): g.resize(x[:n], 0, scales=scale) for n in range(1, 101)}
    results = client.load(g, fixed).run({"x": np.ones(100, np.float32)})
    assert {n: y.shape for n, y in results.items()} == {n: y.shape for n, y in fixed.items()}

    named = load(client, lambda g, x: g.resize(x, 0, scales=scale), np.ones(2, np.float32))
    for length in (3, 10, 30, 90, 100):
        assert len(named(np.ones(length, np.float32))) == int(length * scale + 1e-9)


def test_nearest_takes_a_scale_for_the_decimal_that_it_stands_for(client):
    y = apply(client, "resize", np.arange(8), axes=0, scales=1.3)
    assert y[6] == 4  # Its position is (6 + 0.5) / 1.3 - 0.5 = 4.5, and the tie goes down.


@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"sizes": (2, 2)},
        {"sizes": -1},
        {"scales": 0},
        {"scales": np.nan},
        {"scales": 1e30},
        {"sizes": 2, "mode": "area"},
    ],
    ids=str,
)
def test_a_wrong_resize_names_the_node(client, arguments):
    with pytest.raises(tw.Error, match='INVALID_ARGUMENT: node "up"'):
        apply(client, "resize", np.ones(3, np.float32), axes=0, name="up", **arguments)
