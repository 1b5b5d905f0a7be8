"""The generated tables of docs/onnx.md. `TILEWIRE_WRITE_DOCS=1` makes the tests rewrite them."""

import os
import re
from collections import defaultdict

from harness import ROOT
from onnx import TensorProto

from tilewire.onnx_import._model import numpy_type, type_name
from tilewire.onnx_import._rules import RULES
from tilewire.onnx_import._schemas import find_schema

PAGE = ROOT / "docs" / "onnx.md"
OLDEST_OPSET, NEWEST_OPSET = 7, 29


def assert_page_has(header, rows):
    """The page's table with this header has exactly these rows."""
    lines = [f"| {' | '.join(map(str, cells))} |" for cells in (header, *rows)]
    table = "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]]) + "\n"
    text = PAGE.read_text()
    (old,) = re.findall(rf"^{re.escape(lines[0])}\n(?:\|.*\n)*", text, re.MULTILINE)
    if os.environ.get("TILEWIRE_WRITE_DOCS"):
        PAGE.write_text(text.replace(old, table))
    else:
        assert old == table, "run this test with TILEWIRE_WRITE_DOCS=1"


def op_rows():
    """The ops, those with the same limits together, and the standard ones first."""
    groups = defaultdict(list)
    for op, rule in sorted(RULES.items()):
        domain, _, name = op.rpartition(".")
        groups[domain or "ONNX", "; ".join(limits_of(op, rule))].append(f"`{name}`")
    rows = [(domain, ", ".join(ops), limits) for (domain, limits), ops in groups.items()]
    return sorted(rows, key=lambda row: (row[0], bool(row[2]), row[1]))


def limits_of(op, rule):
    schema = find_schema(op, NEWEST_OPSET)
    if rule.note:
        yield rule.note
    if rule.since > OLDEST_OPSET and find_schema(op, rule.since - 1):
        yield f"from opset {rule.since}"
    for attribute, values in rule.only.items():
        if schema is None or attribute in schema.attributes:
            yield f"`{attribute}` is {either(spelled(attribute, value) for value in values)}"
    if rule.outputs is not None:
        yield "only the first output" if rule.outputs == 1 else f"only {rule.outputs} outputs"
    early = [position for position in rule.parameters if position not in rule.computable]
    if names := [f"`{schema.inputs[i].name}`" if schema else str(i) for i in early]:
        yield f"known beforehand: {'' if schema else 'operands '}{', '.join(names)}"


def spelled(attribute, value):
    if attribute not in ("output_dtype", "precision", "stash_type", "to"):
        return str(value)
    return "unset" if value == TensorProto.UNDEFINED else type_name(numpy_type(value))


def either(words):
    *first, last = words
    return f"{', '.join(first)} or {last}" if first else last
