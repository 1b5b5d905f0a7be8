"""A product of floats and block weights in ggml, through its C interface."""

from __future__ import annotations

import contextlib
import ctypes
from collections.abc import Callable, Iterator
from ctypes import c_bool, c_char_p, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any

import numpy as np

_FLOAT32 = 0
_CONTEXT_BYTES = 1 << 20

# Each function's result, and then its arguments.
_SIGNATURES = {
    "ggml_init": (c_void_p, Any),
    "ggml_free": (None, c_void_p),
    "ggml_new_tensor_2d": (c_void_p, c_void_p, c_int, c_int64, c_int64),
    "ggml_mul_mat": (c_void_p, c_void_p, c_void_p, c_void_p),
    "ggml_new_graph": (c_void_p, c_void_p),
    "ggml_build_forward_expand": (None, c_void_p, c_void_p),
    "ggml_backend_cpu_init": (c_void_p,),
    "ggml_backend_free": (None, c_void_p),
    "ggml_backend_cpu_set_n_threads": (None, c_void_p, c_int),
    "ggml_backend_cpu_buffer_type": (c_void_p,),
    "ggml_backend_cpu_reg": (c_void_p,),
    "ggml_backend_reg_get_proc_address": (c_void_p, c_void_p, c_char_p),
    "ggml_backend_get_device": (c_void_p, c_void_p),
    "ggml_backend_alloc_ctx_tensors_from_buft": (c_void_p, c_void_p, c_void_p),
    "ggml_backend_buffer_free": (None, c_void_p),
    "ggml_backend_supports_op": (c_bool, c_void_p, c_void_p),
    "ggml_backend_tensor_set": (None, c_void_p, c_void_p, c_size_t, c_size_t),
    "ggml_backend_tensor_get": (None, c_void_p, c_void_p, c_size_t, c_size_t),
    "ggml_backend_graph_compute": (c_int, c_void_p, c_void_p),
}


class _Parameters(ctypes.Structure):
    _fields_ = (("bytes", c_size_t), ("buffer", c_void_p), ("leaves_data_out", c_bool))


class Ggml:
    """The library on its CPU backend. All that it allocates ends with `stack`."""

    def __init__(self, library: Path, threads: int, stack: contextlib.ExitStack) -> None:
        self._c = c = ctypes.CDLL(str(library))
        for name, (result, *arguments) in _SIGNATURES.items():
            function = getattr(c, name)
            function.restype = result
            function.argtypes = [_Parameters if kind is Any else kind for kind in arguments]
        self._stack = stack
        self._backend = c.ggml_backend_cpu_init()
        stack.callback(c.ggml_backend_free, self._backend)
        c.ggml_backend_cpu_set_n_threads(self._backend, threads)

    def products(
        self, x: np.ndarray, blocks: np.ndarray, kind: int
    ) -> Iterator[tuple[str, Callable[[], np.ndarray]]]:
        """Yields x @ blocks.T with the weights as they are, and repacked where ggml can."""
        plain = self._c.ggml_backend_cpu_buffer_type()
        for buffer_type in (plain, *self._extra_buffer_types()):
            if product := self._product(x, blocks, kind, buffer_type):
                yield "ggml" if buffer_type == plain else "ggml_repacked", product

    def _extra_buffer_types(self) -> Iterator[int]:
        c = self._c
        name = b"ggml_backend_dev_get_extra_bufts"
        address = c.ggml_backend_reg_get_proc_address(c.ggml_backend_cpu_reg(), name)
        function = ctypes.CFUNCTYPE(ctypes.POINTER(c_void_p), c_void_p)(address)
        for buffer_type in function(c.ggml_backend_get_device(self._backend)):
            if buffer_type is None:
                return
            yield buffer_type

    def _context(self) -> int:
        context = self._c.ggml_init(_Parameters(_CONTEXT_BYTES, None, True))
        self._stack.callback(self._c.ggml_free, context)
        return context

    def _allocate(self, context: int, buffer_type: int) -> None:
        buffer = self._c.ggml_backend_alloc_ctx_tensors_from_buft(context, buffer_type)
        self._stack.callback(self._c.ggml_backend_buffer_free, buffer)

    def _product(
        self, x: np.ndarray, blocks: np.ndarray, kind: int, buffer_type: int
    ) -> Callable[[], np.ndarray] | None:
        c, (rows, depth) = self._c, x.shape
        resident, context = self._context(), self._context()
        weights = c.ggml_new_tensor_2d(resident, kind, depth, len(blocks))
        self._allocate(resident, buffer_type)
        activations = c.ggml_new_tensor_2d(context, _FLOAT32, depth, rows)
        product = c.ggml_mul_mat(context, weights, activations)
        self._allocate(context, c.ggml_backend_cpu_buffer_type())
        if not c.ggml_backend_supports_op(self._backend, product):
            return None
        c.ggml_backend_tensor_set(weights, blocks.ctypes.data, 0, blocks.nbytes)
        c.ggml_backend_tensor_set(activations, x.ctypes.data, 0, x.nbytes)
        graph = c.ggml_new_graph(context)
        c.ggml_build_forward_expand(graph, product)
        result = np.empty((rows, len(blocks)), np.float32)

        def call() -> np.ndarray:
            c.ggml_backend_graph_compute(self._backend, graph)
            c.ggml_backend_tensor_get(product, result.ctypes.data, 0, result.nbytes)
            return result

        return call
