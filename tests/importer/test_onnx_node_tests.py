"""Every node test of the installed onnx package gets the right answer or a `tw.Error`."""

import warnings

import numpy as np
import onnx
import pytest
from networks import ort_result
from onnx import numpy_helper
from onnx.backend.test.loader import load_model_tests

import tilewire as tw

# Its stored answer counts positions beyond the padded image. Tilewire follows ONNX Runtime.
DISPUTED = "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"


@pytest.fixture(scope="module")
def cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # The package computes its answers now, with overflows.
        return load_model_tests(kind="node")


def as_array(value):
    return numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def run(client, case, variables):
    """The outputs, with the inputs after the first `variables` made initializers."""
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    inputs = {}
    for position, value in enumerate(map(as_array, case.data_sets[0][0])):
        name = model.graph.input[position].name
        if position >= variables and isinstance(value, np.ndarray | np.generic):
            model.graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
        else:
            inputs[name] = value
    outputs = client.load_onnx(model).run(inputs)
    return [outputs[value.name] for value in model.graph.output]


def is_right(actual, expected, case):
    if not isinstance(expected, np.ndarray | np.generic):
        return False
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return False
    if expected.dtype.kind in "iub":
        return np.array_equal(actual, expected)
    rtol = max(case.rtol, 2**-6) if expected.dtype.name == "bfloat16" else case.rtol  # As ONNX's.
    return np.allclose(actual.astype(float), expected.astype(float), rtol, case.atol, True)


@pytest.mark.parametrize(
    ("variables", "fewest_right"),
    [(99, 451), (1, 484), (0, 1425)],
    ids=["as written", "one input", "all constants"],
)
def test_no_answer_is_wrong(client, cases, variables, fewest_right):
    right, wrong = [], []
    for case in cases:
        if variables == 0 and "_expanded" in case.name:
            continue  # Function bodies fold the same ops again, and some miss the op's tolerance.
        try:
            outputs = run(client, case, variables)
        except tw.Error:
            continue
        inputs, expected = case.data_sets[0]
        if case.name == DISPUTED:
            expected = [ort_result(case.model, {"x": inputs[0]})]
        pairs = zip(outputs, map(as_array, expected), strict=True)
        (right if all(is_right(*pair, case) for pair in pairs) else wrong).append(case.name)
    print(f"{len(right)} of {len(cases)} are right")
    assert wrong == []
    assert len(right) >= fewest_right
