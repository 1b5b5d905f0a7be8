"""Every node test of the installed onnx package gets the right answer or a `tw.Error`."""

import re
import warnings
from collections import defaultdict

import numpy as np
import onnx
import pytest
from manual import assert_page_has, op_rows
from networks import ort_result
from onnx import numpy_helper
from onnx.backend.test.loader import load_model_tests

import tilewire as tw

# Its stored answer counts positions beyond the padded image. Tilewire follows ONNX Runtime.
DISPUTED = "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"
# The first that is found in an error counts.
CAUSES = [
    (r"(?:input of type |Cast with to=)(?P<what>\w+)", "refused: the server lacks the type"),
    (r"(?P<what>\w+)(?: with|\):) training_mode", "refused: it trains"),
    (r"(?P<what>\w+): .* \((?P<reason>.+)\)", None),
    (
        r"that is not a tensor|is a sequence",
        "refused: there are no sequence or optional types",
    ),
    (r"(?P<what>\w+ with .+?):", "refused: it is beyond the op's limits"),
]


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


def outcomes(client, cases, variables):
    """The names of the cases that are right and wrong, and the errors of the others."""
    right, wrong, errors = [], [], []
    for case in cases:
        try:
            outputs = run(client, case, variables)
        except tw.Error as error:
            errors.append(error.message)
            continue
        inputs, expected = case.data_sets[0]
        if case.name == DISPUTED:
            expected = [ort_result(case.model, {"x": inputs[0]})]
        pairs = zip(outputs, map(as_array, expected), strict=True)
        (right if all(is_right(*pair, case) for pair in pairs) else wrong).append(case.name)
    return right, wrong, errors


def cause_of(message):
    """The row of the manual's table that counts an error, and the op or the type to blame."""
    for pattern, reason in CAUSES:
        if match := re.search(pattern, message):
            return reason or f"refused: {match['reason']}", match.groupdict().get("what")
    raise AssertionError(f"the manual gives no reason for: {message}")


def test_as_written_no_answer_is_wrong_and_the_manual_counts_the_rest(client, cases):
    right, wrong, errors = outcomes(client, cases, variables=99)
    assert wrong == []
    assert len(right) >= 1774
    causes = defaultdict(list)
    for reason, what in map(cause_of, errors):
        causes[reason].append(what)
    rows = [
        (len(parts), reason, ", ".join(sorted({f"`{what}`" for what in parts if what})))
        for reason, parts in causes.items()
    ]
    rows = [(len(right), "right", ""), *sorted(rows, reverse=True), (len(cases), "in all", "")]
    assert_page_has(("Node tests", "Outcome", "For"), rows)


@pytest.mark.parametrize(
    ("variables", "fewest_right"), [(1, 843), (0, 1428)], ids=["one input", "all constants"]
)
def test_with_constants_no_answer_is_wrong(client, cases, variables, fewest_right):
    # Function bodies hold the same ops again, and when folded some miss the op's tolerance.
    plain = [case for case in cases if "_expanded" not in case.name]
    plain = [case for case in plain if len(case.model.graph.input) > 1 or not variables]
    right, wrong, _ = outcomes(client, plain, variables)
    assert wrong == []
    assert len(right) >= fewest_right


def test_the_manual_lists_the_ops_with_their_limits():
    assert_page_has(("Domain", "Ops", "Limits"), op_rows())
