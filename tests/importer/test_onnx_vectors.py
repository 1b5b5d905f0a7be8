"""ONNX's own test vectors, through `load_onnx` and a real server."""

from fnmatch import fnmatchcase
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
from networks import ort_result
from onnx import numpy_helper

import tilewire as tw
from tilewire.onnx_import._rules import RULES

DATA = Path("/usr/share/libonnx-testdata/data")
# Patterns of the words with which these are refused.
EXCLUDED = {
    "node/batchnorm_*_training_mode": "BatchNormalization with training_mode=1",
    "node/maxpool_with_argmax_*": "MaxPool with output 1",
    "node/training_dropout*": "training_mode is set",
    "node/cast*_STRING_to_*": "an input of type string",
    "node/cast*_FLOAT_to_STRING*": "Cast with to=string",
    "node/gridsample_bicubic*": "GridSample with mode=(bi)?cubic",
    "node/if_opt": "is a sequence",
    "node/if_seq": "is a sequence",
    "node/identity_opt": "an input that is not a tensor",
    "node/identity_sequence": "an input that is not a tensor",
}
# The same for vectors that Debian 13 has, and Debian 12 does not.
NEWER_EXCLUDED = {
    "node/cast*FLOAT8*": "(of type |to=)float8",
    "node/cast*INT4*": "(of type |to=)u?int4",
    "node/*quantizelinear_e[45]m*": "float8",
    "node/*quantizelinear_*int4": "u?int4",
    "node/equal_string*": "an input of type string",
}
# These get ONNX Runtime's answers. Later releases of onnx have changed to those, but for the last.
DISPUTED = [
    "resize_downsample_scales_*_align_corners",
    "qlinearmatmul_?D_int8_*",
    "averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True",
]
VECTORS = {
    f"{path.parent.parent.name}/{path.parent.name.removeprefix('test_')}": path.parent
    for path in sorted(DATA.glob("*/*/model.onnx"))
    if {node.op_type for node in onnx.load(path).graph.node} <= {*RULES, "Constant"}
}


def reason_for(name):
    reasons = (EXCLUDED | NEWER_EXCLUDED).items()
    return next((why for pattern, why in reasons if fnmatchcase(name, pattern)), None)


def read_tensors(folder, kind, declared):
    arrays = {}
    for index, value in enumerate(declared):
        array = numpy_helper.to_array(onnx.load_tensor(folder / f"{kind}_{index}.pb"))
        is_bfloat16 = value.type.tensor_type.elem_type == onnx.TensorProto.BFLOAT16
        arrays[value.name] = array.view(ml_dtypes.bfloat16) if is_bfloat16 else array
    return arrays


def run_vector(client, folder):
    """The outputs that the server gives, and those that it should."""
    model = onnx.load(folder / "model.onnx")
    program = client.load_onnx(model)
    data = folder / "test_data_set_0"
    weights = {tensor.name for tensor in model.graph.initializer}
    declared = [value for value in model.graph.input if value.name not in weights]
    inputs = read_tensors(data, "input", declared)
    actual = program.run(inputs)
    if any(fnmatchcase(folder.name, f"test_{pattern}") for pattern in DISPUTED):
        return actual, {model.graph.output[0].name: ort_result(model, inputs)}
    return actual, read_tensors(data, "output", model.graph.output)


def test_the_vectors_are_installed_and_each_exclusion_names_some():
    assert len(VECTORS) > 400
    for pattern in EXCLUDED:
        assert any(fnmatchcase(name, pattern) for name in VECTORS), pattern


@pytest.mark.parametrize("name", [name for name in VECTORS if reason_for(name) is None])
def test_vector_passes(client, name):
    actual, expected = run_vector(client, VECTORS[name])
    assert actual.keys() == expected.keys()
    for output, wanted in expected.items():
        got = actual[output]
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
        if wanted.dtype.kind in "iub":
            np.testing.assert_array_equal(got, wanted)
        else:  # The tolerances of ONNX's own runner.
            rtol = 2**-6 if wanted.dtype == ml_dtypes.bfloat16 else 1e-3
            np.testing.assert_allclose(got.astype(float), wanted.astype(float), rtol, atol=1e-7)


@pytest.mark.parametrize("name", [name for name in VECTORS if reason_for(name) is not None])
def test_excluded_vector_is_refused_for_its_reason(client, name):
    with pytest.raises(tw.Error, match=reason_for(name)):
        run_vector(client, VECTORS[name])
