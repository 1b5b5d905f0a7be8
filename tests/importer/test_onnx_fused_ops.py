"""ONNX Runtime's fused ops, against ONNX Runtime."""

import numpy as np
import pytest
from networks import Net
from onnx import helper
from spellings import LOWEST, F, assert_agrees

import tilewire as tw

_RNG = np.random.default_rng(0)


def floats(*shape):
    return _RNG.standard_normal(shape, F)


def node_model(op, operands, outputs, attributes):
    """One node and its inputs, which are all operands but single numbers. None leaves one out."""
    names = ["" if x is None else f"x{i}" for i, x in enumerate(operands)]
    inputs = {name: np.asarray(x) for name, x in zip(names, operands, strict=True) if name}
    declared = {k: (helper.np_dtype_to_tensor_dtype(x.dtype), x.shape) for k, x in inputs.items()}
    net = Net()
    for name, x in inputs.items():
        if x.ndim == 0:
            names[names.index(name)] = net.constant(x)
            del declared[name]
    domain = "" if op.startswith("Simplified") else "com.microsoft"
    net.nodes.append(helper.make_node(op, names, outputs, "node", domain=domain, **attributes))
    model = net.model(declared, outputs[0])
    model.graph.output.extend(map(helper.make_empty_tensor_value_info, filter(None, outputs[1:])))
    return model, {name: inputs[name] for name in declared}


X, ROW = floats(2, 5, 16), floats(16)
PACKED = [X, floats(16, 48) / 4, floats(48)]
QKV = [X, floats(2, 5, 16), floats(2, 5, 16)]
MASK = np.int32([[1, 1, 1, 0, 0], [0, 0, 1, 1, 1]])
LONG_MASK, PAST = np.int32([[1] * 8, [0] * 8]), floats(2, 2, 2, 3, 8)
IDS = np.int32([[3, 1, 4, 1, 5], [2, 6, 5, 3, 5]])
TABLES = [floats(7, 16), floats(9, 16), floats(2, 16), ROW, ROW]
STEPS = [_RNG.integers(0, 256, x.shape, np.uint8) for x in TABLES]
SCALES, ZEROS = F([0.1, 0.2, 0.3, 0.4, 0.5]), np.uint8([100, 110, 120, 130, 140])
BYTES = [_RNG.integers(0, 128, X.shape, np.uint8), _RNG.integers(-64, 64, (16, 48), np.int8)]
TURNS = [floats(12, 8), floats(12, 8)]
GROUPED = [floats(2, 5, 64), floats(2, 5, 32), floats(2, 5, 32)]
STEP = [*(x[:, :1] for x in GROUPED), floats(2, 2, 6, 16), floats(2, 2, 6, 16)]
PROMPT = [None, None, np.int32([4, 4]), np.int32(5)]
HEADS, GROUPS = {"num_heads": 2}, {"num_heads": 4, "kv_num_heads": 2}
CAUSAL = {**HEADS, "unidirectional": 1}
IMAGE = [floats(1, 2, 5, 5), floats(3, 2, 3, 3), floats(3)]

# The op, its operands, its outputs with a space for one that is left out, and its attributes.
CASES = [
    ("BiasGelu", [X, ROW], "a", {}),
    ("FastGelu", [X], "a", {}),
    ("FastGelu", [X, ROW], "a", {}),
    ("QuickGelu", [X], "a", {}),
    ("QuickGelu", [X], "a", {"alpha": 1.0}),
    ("FusedMatMul", [X, X], "a", {"transB": 1, "alpha": 0.3}),
    ("FusedMatMul", [X, floats(5, 2, 3)], "a", {"transA": 1, "transBatchA": 1}),
    ("FusedMatMul", [X, floats(3, 2, 16)], "a", {"transB": 1, "transBatchB": 1}),
    ("FusedGemm", [X[0], X[1]], "a", {"transB": 1, "activation": "Tanh"}),
    ("FusedGemm", [X[0], *PACKED[1:]], "a", {"activation": "LeakyRelu", "activation_alpha": 0.2}),
    ("FusedConv", [*IMAGE, floats(1, 3, 3, 3)], "a", {"activation": "Relu"}),
    ("FusedConv", IMAGE, "a", {"activation": "Clip", "activation_params": [0.0, 2.0]}),
    ("FusedConv", IMAGE, "a", {"activation": "HardSigmoid", "activation_params": [0.3, 0.4]}),
    ("SimplifiedLayerNormalization", [X, ROW], "a", {"epsilon": 0.1}),
    ("SkipLayerNormalization", [X, QKV[1], ROW], "a", {}),
    ("SkipLayerNormalization", [X, QKV[1], ROW, -ROW, 2 * ROW], "a  b", {"epsilon": 0.1}),
    ("SkipSimplifiedLayerNormalization", [X, QKV[1], ROW, -ROW], "a  b", {"epsilon": 0.1}),
    ("EmbedLayerNormalization", [IDS, MASK, *TABLES, MASK], "abc", {"epsilon": 0.1}),
    (
        "EmbedLayerNormalization",
        [IDS, None, *TABLES[:2], None, ROW, ROW, None, IDS],
        "ab",
        {"epsilon": 0.1},
    ),
    (
        "QEmbedLayerNormalization",
        [IDS, MASK, *STEPS, MASK, *SCALES, *ZEROS],
        "ab",
        {"epsilon": 0.1},
    ),
    ("Attention", PACKED, "a", {**HEADS, "scale": 0.2}),
    ("Attention", PACKED, "a", {**HEADS, "qkv_hidden_sizes": [12, 12, 24]}),
    ("Attention", [*PACKED, MASK, None, floats(1, 2, 5, 5)], "a", HEADS),
    ("Attention", [*PACKED, np.int32([5, 2])], "a", {**HEADS, "mask_filter_value": -2.0}),
    ("Attention", [*PACKED, np.int32([5, 4, 0, 2])], "a", HEADS),
    ("Attention", [*PACKED, np.int32(floats(2, 5, 5) > -1)], "a", HEADS),
    ("Attention", [*PACKED, MASK], "a", {**CAUSAL, "mask_filter_value": -5.0}),
    ("Attention", [*PACKED, MASK], "a", {**CAUSAL, "mask_filter_value": float(LOWEST)}),
    ("Attention", [*PACKED, LONG_MASK, PAST], "ab", {**CAUSAL, "mask_filter_value": -5.0}),
    (
        "QAttention",
        [*BYTES, PACKED[2], F(0.02), F(0.01), MASK, np.uint8(60), np.int8(0)],
        "a",
        HEADS,
    ),
    ("MultiHeadAttention", [*QKV, PACKED[2], MASK, floats(2, 2, 5, 5)], "a", HEADS),
    ("MultiHeadAttention", [X, *PAST], "a", HEADS),
    ("MultiHeadAttention", [*QKV, None, None, None, *PAST], "abc", CAUSAL),
    ("RotaryEmbedding", [GROUPED[0], IDS.astype(np.int64), *TURNS], "a", {}),
    ("RotaryEmbedding", [floats(2, 3, 5, 16), np.int64([2]), *TURNS], "a", {"interleaved": 1}),
    (
        "RotaryEmbedding",
        [GROUPED[0], np.int64([0]), *TURNS],
        "a",
        {**HEADS, "rotary_embedding_dim": 16},
    ),
    ("GroupQueryAttention", [*GROUPED, *PROMPT], "abc", {**GROUPS, "local_window_size": 2}),
    (
        "GroupQueryAttention",
        [floats(2, 5, 128), None, None, *PROMPT],
        "abc",
        {**GROUPS, "softcap": 2.0},
    ),
    (
        "GroupQueryAttention",
        [*STEP, np.int32([6, 6]), np.int32(7), *TURNS],
        "abc",
        {**GROUPS, "do_rotary": 1},
    ),
    ("GroupQueryAttention", [*STEP, np.int32([6, 3]), np.int32(7)], "abc", GROUPS),
]


@pytest.mark.parametrize(("op", "operands", "outputs", "attributes"), CASES)
def test_the_answer_is_onnx_runtimes(client, op, operands, outputs, attributes):
    assert_agrees(client, *node_model(op, operands, [x.strip() for x in outputs], attributes))


@pytest.mark.parametrize(
    ("op", "operands", "outputs", "attributes", "words"),
    [
        ("Attention", PACKED, "a", {**HEADS, "do_rotary": 1}, "do_rotary=1"),
        ("Attention", [*PACKED, np.ones((2, 1, 5, 5), np.int32)], "a", HEADS, "a mask of shape"),
        ("MultiHeadAttention", [floats(2, 5, 2, 3, 8)], "a", HEADS, "packed"),
        ("SkipLayerNormalization", [X, X, ROW], "ab", {}, "mean"),
        ("FusedConv", IMAGE, "a", {"activation": "Elu"}, "activation=Elu"),
        ("GroupQueryAttention", [*GROUPED, *PROMPT, *[None] * 4, ROW], "a", GROUPS, "operand 11"),
    ],
)
def test_other_forms_are_refused_by_name(client, op, operands, outputs, attributes, words):
    model, _ = node_model(op, operands, list(outputs), attributes)
    with pytest.raises(tw.Error, match=words):
        client.load_onnx(model)
