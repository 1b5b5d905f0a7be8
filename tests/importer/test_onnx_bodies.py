"""If, ops that are functions, what constants fold to, and errors that only the data show."""

import grpc
import numpy as np
import pytest
from networks import ort_result
from onnx import parser
from onnx.reference import ReferenceEvaluator

import tilewire as tw
from tilewire import onnx_import

X = np.float32([[-2, 4], [6, -8]])
BY_SIGN = """
    y = If (c) <then_branch = a () => (float[] t) { t = Neg(x) },
                else_branch = b () => (float[] t) <float two = {2}> { t = Mul(x, two) }>
"""


def parsed(inputs, body, opset=23, functions="", output="float"):
    header = f'<ir_version: 10, opset_import: ["": {opset}, "own": 1]>'
    return parser.parse_model(f"{header} g ({inputs}) => ({output}[] y) {{ {body} }} {functions}")


def one_program(client, model, **options):
    return client.load(*onnx_import.convert(model, **options))


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("c = Constant <value = bool {1}> ()", -X),
        ("c = Constant <value = bool[1] {0}> ()", 2 * X),
        ("s = Shape(x) r = Size(s) k = Constant <value_int = 2> () c = Equal(r, k)", -X),
        ("s = Shape <start = 1> (x) k = Constant <value_int = 1> () c = Equal(s, k)", 2 * X),
    ],
    ids=["true", "false", "rank", "fixed length"],
)
def test_if_on_what_the_conversion_knows_is_one_program(client, condition, expected):
    program = one_program(client, parsed("float[n, 2] x", condition + BY_SIGN))
    np.testing.assert_array_equal(program.run({"x": X})["y"], expected)


def test_if_on_an_input_or_an_open_length_follows_each_call(client):
    program = client.load_onnx(parsed("float[n, 2] x, bool c", BY_SIGN))
    for c, expected in ((True, -X), (False, 2 * X)):
        np.testing.assert_array_equal(program.run({"x": X, "c": c})["y"], expected)
    is_one = "s = Shape <end = 1> (x) k = Constant <value_int = 1> () c = Equal(s, k)"
    program = client.load_onnx(parsed("float[n, 2] x", is_one + BY_SIGN))
    for x, expected in ((X[:1], -X[:1]), (X, 2 * X)):
        np.testing.assert_array_equal(program.run({"x": x})["y"], expected)


def test_if_on_data_is_refused():
    model = parsed("float[n, 2] x", "m = ReduceMax(x) c = IsNaN(m)" + BY_SIGN)
    with pytest.raises(tw.Error, match="If with operand 0 known only at run time: 'y'"):
        onnx_import.convert(model)


def test_only_the_branch_that_is_taken_must_be_supported(client):
    model = parsed("float[2, 2] x, bool c", BY_SIGN.replace("Neg", "NonZero"))
    program = one_program(client, model, constants={"c": False})
    np.testing.assert_array_equal(program.run({"x": X})["y"], 2 * X)
    with pytest.raises(tw.Error, match=r"NonZero: 'y/t' \(its shape depends on data\)"):
        onnx_import.convert(model, constants={"c": True})


def test_branches_nest_and_may_lie_in_functions_and_call_them(client):
    header = '<domain: "own", opset_import: ["": 23, "own": 1]>'
    functions = f"""
        {header} twice (x) => (y) {{ y = Add(x, x) }}
        {header} f <a> (v, c) => (y) {{
            y = If (c) <else_branch = b () => (float[] t) {{ t = Identity(v) }},
                then_branch = a () => (float[] u) {{
                    t = LeakyRelu <alpha: float = @a> (v)
                    u = If (c) <then_branch = a () => (float[] w) {{ w = own.twice(t) }},
                                else_branch = b () => (float[] w) {{ w = Neg(t) }}>
                }}>
        }}"""
    body = (
        "c = Constant <value = bool {1}> () t = own.f <a = 0.5> (x, c) y = own.f <a = 2.0> (t, c)"
    )
    program = one_program(client, parsed("float[n, 2] x", body, functions=functions))
    np.testing.assert_array_equal(program.run({"x": X})["y"], 4 * X)


def test_a_function_of_float16_rounds_only_its_result(client):
    x = np.linspace(-6, 6, 1001).astype(np.float16)
    model = parsed("float16[n] x", "y = Softsign(x)", output="float16")
    expected = (np.float32(x) / (1 + np.abs(np.float32(x)))).astype(np.float16)
    np.testing.assert_array_equal(one_program(client, model).run({"x": x})["y"], expected)


def test_the_server_computes_a_transcendental_constant_unless_it_shapes_the_graph(client):
    body = "k = Constant <value_float = 0.75> () e = Exp(k)"
    program = one_program(client, parsed("float[n, 2] x", body + "y = Mul(x, e)"))
    assert "exp" in [step.op for step in program.explain({"x": X}).steps]
    body += (
        "n = Cast <to = 7> (e) s = Constant <value_ints = [2]> () r = Expand(n, s) y = Tile(x, r)"
    )
    program = one_program(client, parsed("float[n, 2] x", body))
    np.testing.assert_array_equal(program.run({"x": X})["y"], np.tile(X, (2, 2)))


@pytest.mark.parametrize(
    ("ending", "axis", "ops"),
    [
        ("y = Div(e, s)", 1, ["softmax"]),
        ("l = Log(s) y = Sub(d, l)", 1, ["log_softmax"]),
        ("y = Div(e, s)", 0, ["reduce_max", "binary", "exp", "reduce_sum", "binary"]),
    ],
)
def test_the_nodes_of_a_softmax_become_one_op_if_their_axes_agree(client, ending, axis, ops):
    body = f"""m = ReduceMax <axes = [{axis}]> (x) d = Sub(x, m) e = Exp(d)
        s = ReduceSum <axes = [-1]> (e) {ending}"""
    program = one_program(client, model := parsed("float[n, 2] x", body, 12))
    np.testing.assert_allclose(program.run({"x": X})["y"], ort_result(model, {"x": X}), atol=1e-6)
    assert [step.op for step in program.explain({"x": X}).steps] == ops


@pytest.mark.parametrize("mask", ["", "bool", "float"])
def test_attention_with_a_cache_is_one_program_for_all_lengths(client, rng, mask):
    inputs = "float[b, n, 32] q, float[b, n, 16] k, float[b, 2, past, 8] p"
    body = """[attend] a, keys, values = Attention
        <q_num_heads = 4, kv_num_heads = 2, is_causal = 1> (q, k, k, MASK, p, p)
        s = ReduceSum(keys) y = Add(a, s)""".replace("MASK", "m" if mask else '""')
    model = parsed(inputs + (f", {mask}[b, 1, n, total] m" if mask else ""), body, 24)
    program = one_program(client, model)
    for batch, length, past in ((1, 1, 5), (2, 3, 0), (2, 4, 2)):
        shapes = {"q": (batch, length, 32), "k": (batch, length, 16), "p": (batch, 2, past, 8)}
        feeds = {name: rng.standard_normal(shape, np.float32) for name, shape in shapes.items()}
        if mask:
            values = rng.standard_normal((batch, 1, length, past + length), np.float32)
            feeds["m"] = values > -1 if mask == "bool" else values
        (expected,) = ReferenceEvaluator(model).run(None, feeds)
        np.testing.assert_allclose(program.run(feeds)["y"], expected, atol=2e-5)
    assert "attention" in [step.op for step in program.explain(feeds).steps]


@pytest.mark.parametrize(
    "body",
    [
        *(
            f'p = Constant <value_ints = [2, 0, 1, 1]> () y = Pad <mode = "{mode}"> (x, p)'
            for mode in ("edge", "reflect", "wrap")
        ),
        "a, y = Split <num_outputs = 2> (x)",
        "y = EyeLike <k = 1> (x)",
        "s = Shape(x) y = ConstantOfShape <value = float[1] {3}> (s)",
        "k = Shape <end = 1> (x) m = Constant <value_int = 4> () d = Sub(k, m) y = Trilu(x, d)",
        "s = Shape(x) t = Add(s, s) y = Resize(x, , , t)",
        "y = Hardmax <axis = 0> (x)",
    ],
)
def test_open_lengths_stay_open(client, rng, body):
    model = parsed("float[rows, columns] x", body)
    program = one_program(client, model)
    for shape in ((3, 2), (6, 5)):
        inputs = {"x": rng.standard_normal(shape, np.float32)}
        np.testing.assert_array_equal(program.run(inputs)["y"], ort_result(model, inputs))


@pytest.mark.parametrize(
    ("body", "bad"),
    [
        ("y = Div(x, i)", 0),
        ("y = Mod(x, i)", 0),
        ("y = Mod <fmod = 1> (x, i)", 0),
        ("y = Gather(x, i)", 2),
        ("y = GatherElements(x, i)", -3),
        ("y = GatherND(x, i)", 2),
        ("y = ScatterElements(x, i, x)", 2),
    ],
)
def test_bad_data_fails_the_run_and_names_the_node(client, body, bad):
    model = parsed("int64[n, 2] x, int64[n, 2] i", f"[culprit] {body}", output="int64")
    program, x = client.load_onnx(model), np.int64([[5, 6], [7, 8]])
    good = {"x": x, "i": np.int64([[1, -1], [-2, -2]])}
    np.testing.assert_array_equal(program.run(good)["y"], ort_result(model, good))
    with pytest.raises(tw.Error, match="culprit") as raised:
        program.run({"x": x, "i": np.int64([[1, 1], [bad, 1]])})
    assert raised.value.code == grpc.StatusCode.INVALID_ARGUMENT
