"""A graph's softmaxes and normalizations."""

from __future__ import annotations

from tilewire import _fields
from tilewire._value import Value
from tilewire.graph._base import Ops
from tilewire.views import Operand


class Norms(Ops):
    """The ops that scale each element by a statistic of its row or group."""

    def softmax(self, x: Operand, axis: int = -1, *, name: str | None = None) -> Value:
        """exp(x) / sum(exp(x)) along an axis."""
        with self._builder.node("softmax", name) as node:
            node.softmax.axis = _fields.integer("axis", axis, 32)
            return self._builder.result(node, self._bind(node.softmax.x, "x", x))

    def log_softmax(self, x: Operand, axis: int = -1, *, name: str | None = None) -> Value:
        """The difference x - log(sum(exp(x))) along an axis."""
        with self._named("log_softmax", name) as op:
            op.integer("axis", axis)
            return op.result(*op.operand("x", x))

    def layer_norm(
        self,
        x: Operand,
        scale: Operand | None = None,
        bias: Operand | None = None,
        *,
        axis: int = -1,
        epsilon: float = 1e-5,
        name: str | None = None,
    ) -> Value:
        """(x - mean) / sqrt(variance + epsilon) * scale + bias, over the axes from `axis` on."""
        with self._builder.node("layer_norm", name) as node:
            op = node.layer_norm
            op.axis = _fields.integer("axis", axis, 32)
            op.epsilon = _fields.real("epsilon", epsilon)
            if scale is not None:
                self._bind(op.scale, "scale", scale)
            if bias is not None:
                self._bind(op.bias, "bias", bias)
            return self._builder.result(node, self._bind(op.x, "x", x))

    def rms_norm(
        self,
        x: Operand,
        scale: Operand | None = None,
        axis: int = -1,
        epsilon: float = 1e-5,
        *,
        name: str | None = None,
    ) -> Value:
        """The quotient x / sqrt(mean(x * x) + epsilon) * scale, over the axes from `axis` on."""
        with self._named("rms_norm", name) as op:
            op.optional_operands(scale=scale)
            op.integer("axis", axis)
            op.real("epsilon", epsilon)
            return op.result(*op.operand("x", x))

    def group_norm(
        self,
        x: Operand,
        scale: Operand | None = None,
        bias: Operand | None = None,
        *,
        groups: int,
        epsilon: float = 1e-5,
        name: str | None = None,
    ) -> Value:
        """`layer_norm` over each of `groups` runs of channels, where 0 means one for each channel.

        x is [batch, channels, ...], and `scale` and `bias` are [channels].
        """
        with self._named("group_norm", name) as op:
            op.optional_operands(scale=scale, bias=bias)
            op.integer("groups", groups)
            op.real("epsilon", epsilon)
            return op.result(*op.operand("x", x))

    def instance_norm(
        self,
        x: Operand,
        scale: Operand | None = None,
        bias: Operand | None = None,
        epsilon: float = 1e-5,
        *,
        name: str | None = None,
    ) -> Value:
        """`group_norm` with a group for each channel."""
        return self.group_norm(x, scale, bias, groups=0, epsilon=epsilon, name=name)

    def lp_norm(
        self, x: Operand, axis: int = -1, p: int = 2, epsilon: float = 0, *, name: str | None = None
    ) -> Value:
        """The quotient x / max(norm, epsilon) along an axis. p is 1 or 2, and zeros stay zeros."""
        with self._named("lp_norm", name) as op:
            op.integer("axis", axis)
            op.integer("p", p)
            op.real("epsilon", epsilon)
            return op.result(*op.operand("x", x))
