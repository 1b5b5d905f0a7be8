"""The package's modules import each other in one direction only."""

import ast
import graphlib
from pathlib import Path

import tilewire as tw

ROOT = Path(tw.__file__).parent
MODULES = {
    ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in ROOT.rglob("*.py")
}


def imported_by(path):
    """Also the modules that are imported inside a function, or only for type checking."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            for alias in node.names:
                submodule = f"{node.module}.{alias.name}"
                yield submodule if submodule in MODULES else node.module


def test_there_is_no_import_circle():
    imports = {name: MODULES.keys() & imported_by(path) for name, path in MODULES.items()}
    assert "tilewire.onnx_import" in imports["tilewire.client"]
    graphlib.TopologicalSorter(imports).prepare()  # Raises CycleError, which lists the circle.
