"""`python -m with_pytorch CHECK ADDRESS` runs one of these checks, for test_pytorch.py."""

import itertools
import sys
import unittest
import warnings

import numpy as np
import torch
from torch.nn import functional

import tilewire as tw

FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
raises = unittest.TestCase().assertRaisesRegex


def whole(*shape, dtype=torch.float32):
    """Small whole numbers, whose sums are exact in any order."""
    return torch.randint(-3, 4, shape).to(dtype)


def assert_equal(result, expected):
    torch.testing.assert_close(torch.from_dlpack(result), expected, rtol=0, atol=0)


def check_a_layers_parameters_are_operands(c):
    for dtype in FLOATS:
        linear, x = torch.nn.Linear(24, 10, dtype=dtype), torch.randn(5, 24, dtype=dtype)
        w = c.put(linear.weight)
        assert_equal(c.get(w), linear.weight.detach())
        y = torch.from_dlpack(c.matmul(x, w.T, bias=linear.bias))
        torch.testing.assert_close(y, linear(x).detach())
        assert linear.weight.requires_grad
        assert not y.requires_grad


def check_tensors_may_have_strides_and_a_history(c):
    for dtype in FLOATS:
        a, b = whole(6, 8, dtype=dtype).requires_grad_(), whole(1, 4, dtype=dtype).expand(3, 4)
        a = (2 * a)[::2, 1:].T
        assert_equal(c.matmul(a, b), (a @ b).detach())
    negated = torch.complex(whole(3, 3), whole(3, 3)).conj().imag
    assert_equal(c.matmul(negated, torch.eye(3)), negated.resolve_neg())


def check_its_dtypes_are_taken(c):
    a, b = 37 * whole(5, 40), whole(40, 7)
    for dtype in FLOATS:
        assert_equal(c.matmul(a, b, out_dtype=dtype), (a @ b).to(dtype))
    assert_equal(c.matmul(b.T.char(), b.char(), out_dtype=torch.int32), (b.T @ b).int())
    with raises(tw.Error, "complex64; the supported types are"):
        c.matmul(a, b, out_dtype=torch.complex64)


def check_bfloat16_results_come_back_without_a_copy(c):
    a, b = whole(4, 9, dtype=torch.bfloat16), whole(9, 6, dtype=torch.bfloat16)
    y = c.matmul(a, b)
    assert torch.from_dlpack(y).data_ptr() == y.ctypes.data
    assert_equal(y, a @ b)
    assert_equal(y[1:, ::2].T, (a @ b)[1:, ::2].T)
    assert_equal(y.astype(np.float32), (a @ b).float())
    assert_equal(c.matmul(y, b.T), a @ b @ b.T)
    assert_equal(c.matmul(a[0], a[0]), a[0] @ a[0])


def check_tensors_are_filled_unless_they_require_a_gradient(c):
    for dtype in FLOATS:
        a, b, out = (
            whole(4, 9, dtype=dtype),
            whole(9, 6, dtype=dtype),
            torch.ones(6, 4, dtype=dtype).T,
        )
        assert c.matmul(a, b, out=out) is out
        assert_equal(out, a @ b)
    with raises(tw.Error, "requires a gradient"):
        c.matmul(a, b, out=out.requires_grad_())


def check_same_padding_is_pytorchs(c):
    warnings.filterwarnings("ignore", "Using padding='same' with even kernel")
    for rank, size, dilation in itertools.product([1, 2, 3], [1, 2, 3, 4], [1, 3]):
        x, w = whole(2, 4, *[7, 6, 5][:rank]), whole(6, 2, *[size, 2, 3][:rank])
        convolve = getattr(functional, f"conv{rank}d")
        expected = convolve(x, w, padding="same", dilation=dilation, groups=2)
        assert_equal(c.conv(x, w, pads="same", dilations=dilation, groups=2), expected)


def check_conv_transpose_is_pytorchs(c):
    windows = [(1, 0, 0, 1), (2, 1, 1, 1), (3, 2, 2, 2), (1, 1, 1, 2)]
    for rank, groups, (stride, pad, extra, dilation) in itertools.product(
        [1, 2, 3], [1, 2], windows
    ):
        x, w = whole(2, 4, *[5, 4, 3][:rank]), whole(4, 3, *[3, 2, 4][:rank]).requires_grad_()
        bias = whole(3 * groups)
        convolve = getattr(functional, f"conv_transpose{rank}d")
        expected = convolve(x, w, bias, stride, pad, extra, groups, dilation).detach()
        options = {
            "strides": stride,
            "pads": pad,
            "output_padding": extra,
            "dilations": dilation,
            "groups": groups,
            "bias": bias,
        }
        assert_equal(c.conv_transpose(x, w, **options), expected)
        y = c.conv_transpose(x.movedim(1, -1), c.put(w), channels_last=True, **options)
        assert_equal(y, expected.movedim(1, -1))
    y = c.conv_transpose(x, w, activation="relu", out_dtype=torch.bfloat16, **options)
    assert_equal(y, expected.relu().bfloat16())


if __name__ == "__main__":
    torch.manual_seed(0)
    with tw.Client(sys.argv[2], retries=0) as client:
        globals()[sys.argv[1]](client)
