"""Why the ops that have no rule have none."""

from __future__ import annotations

_OPS = {
    "its shape depends on data": "Compress Loop NonMaxSuppression NonZero Unique",
    "it is random": (
        "Bernoulli Multinomial RandomNormal RandomNormalLike RandomUniform RandomUniformLike"
    ),
    "it is recurrent": "GRU LinearAttention LSTM RNN Scan",
    "there are no sequence or optional types": (
        "ConcatFromSequence Optional OptionalGetElement OptionalHasElement SequenceAt "
        "SequenceConstruct SequenceEmpty SequenceErase SequenceInsert SequenceLength SequenceMap "
        "SplitToSequence"
    ),
    "there is no string type": (
        "RegexFullMatch StringConcat StringNormalizer StringSplit TfIdfVectorizer"
    ),
}
REASONS = {op: reason for reason, ops in _OPS.items() for op in ops.split()}


def reason_for(op: str) -> str:
    """What an error says of an op without a rule."""
    return REASONS.get(op, "it is not implemented")
