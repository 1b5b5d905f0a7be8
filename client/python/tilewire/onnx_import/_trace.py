"""What each value of a model has become so far, who made it and who reads it."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

import numpy as np

from tilewire._shapes import Shape
from tilewire.onnx_import._data import Data, broadcast_to, reshaped
from tilewire.onnx_import._model import Model, Node


class Trace:
    """It sees through nodes that change nothing, such as a cast to the type that a value has.

    A node is known by the name of its first output.
    """

    def __init__(self, model: Model) -> None:
        self.values: dict[str, Any] = dict(model.constants)
        self._makers: dict[str, Node] = {}
        self._first_names: dict[int, str] = {}  # By the id of a value.
        self._cores: dict[int, tuple[Data, Data]] = {}  # The same. It keeps the broadcast alive.
        self._readers: defaultdict[str, set[str]] = defaultdict(set)
        for node in model.nodes:
            if node.op not in ("Shape", "Size"):
                for name in node.inputs[: 1 if node.op == "CastLike" else None]:
                    self._readers[name].add(node.outputs[0])
        for name in model.outputs:
            self._readers[name].add("the caller")

    def note(self, name: str, value: Any, maker: Node | None = None) -> None:
        """Records a value, or a better way to compute one."""
        if name in self.values and self.origin(name) == name:
            self._first_names.pop(id(self.values[name]), None)
        self.values[name] = value
        if maker is not None:
            self._makers[name] = maker
        if (origin := self._first_names.setdefault(id(value), name)) != name:
            self._readers[origin] = (self._readers[origin] - {name}) | self._readers[name]

    def origin(self, name: str) -> str:
        """The first name that the value had."""
        return self._first_names.get(id(self.values.get(name)), name)

    def maker(self, name: str) -> Node | None:
        """The node that computes the value, as the model spells it."""
        return self._makers.get(self.origin(name))

    def readers(self, name: str) -> set[str]:
        """The nodes that read the value's elements."""
        return self._readers[self.origin(name)]

    def core(self, x: Any) -> Any:
        """The value without the repeats that `spread` has given it."""
        return self._cores.get(id(x), (x, x))[1]

    def spread(self, core: Data, shape: Shape) -> Data:
        """A broadcast whose core can be had again, so that work on it need not be repeated."""
        core = reshaped(core, (*[1] * (len(shape) - core.ndim), *core.shape))
        kept = (1 if own == 1 else n for own, n in zip(core.shape, shape, strict=True))
        core = broadcast_to(core, tuple(kept))  # The server checks the lengths that must agree.
        whole = broadcast_to(core, shape)
        if whole is not core:
            self._cores[id(whole)] = whole, core
        return whole

    def uniform(self, name: str) -> Any:
        """The number that all of a value's elements are, if that is known, or else None."""
        x = self.core(self.values.get(name))
        if not isinstance(x, np.ndarray) or not x.size or x.dtype == object:
            return None
        first = x.flat[0]
        return np.asarray(first).item() if first == x.flat[-1] and (x == first).all() else None
