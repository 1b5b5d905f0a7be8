"""Lists the names that users rely on: flags, metrics, headers and Python signatures."""

import dataclasses
import importlib
import inspect
import pkgutil
import re

import numpy as np
from harness import output_of

import tilewire as tw

_FLAG = re.compile(r"(?<![\w-])--?[a-z]\w*(?:-\w+)*|TILEWIRE_[A-Z_]+")
# Of the engine's headers, these are its lasting interface. See docs/architecture.md.
_LASTING_HEADER = re.compile(r"client/|engine/(tensor|output|runtime)/|.*/program/(graph|plan)\.h")
_OP_PLANNER = re.compile(r"OperatorOr Plan\w+\(absl::Span<const TensorSpec> operands")
_AUTOMATIC = {*dir(object), "__getnewargs__", "__post_init__"}
# Users are handed these and never construct one, so their constructors may change.
_MADE_BY_THE_PACKAGE = {"AsyncProgram", "CallInfo", "OnnxProgram", "Program", "Value", "View"}


def flags(program, *subcommands):
    """The flags and variables in the help of a program and of each of its subcommands."""
    text = output_of(program, *subcommands, "--help")
    # Newer releases of CLI11 write headings in capitals, and give the long flags a column.
    text = re.sub(
        r"^  (-\w,| {3}) {6}(?=--)", lambda match: f"  {match[1].strip()}", text, flags=re.M
    )
    options, _, listing = text.replace("\nSUBCOMMANDS:", "\nSubcommands:").partition(
        "\nSubcommands:\n"
    )
    # Prose in the help mentions flags too, so only the first column of an option's line counts.
    declared = " ".join(re.findall(r"^  (-.*?)(?:  (?!\(Env:)|$)", options, re.MULTILINE))
    found = {" ".join([program.name, *subcommands]): sorted(set(_FLAG.findall(declared)))}
    for name in re.findall(r"^  (\w+)", listing.partition("\n\n")[0], re.MULTILINE):
        found |= flags(program, *subcommands, name)
    return found


def metrics(server):
    """Each metric's type and labels, once a call has computed. The reason codes count as labels."""
    with tw.Client(server.address) as client:
        client.matmul(np.ones((2, 2)), np.ones((2, 2)))
    types = re.findall(r"^# TYPE (\w+) (\w+)", server.metrics_text(), re.MULTILINE)
    found = {name: {kind} for name, kind in types}
    for name, labels, _ in server.metrics():
        family = found.get(name) or found[name.rpartition("_")[0]]
        family |= {f"{k}={v}" if k in ("reason", "kind", "phase") else k for k, v in labels.items()}
    return {name: sorted(facts) for name, facts in sorted(found.items())}


def headers(source):
    """The lasting headers of a source tree, as an #include names them."""
    paths = [*source.glob("client/cpp/*.h"), *source.glob("engine/**/*.h")]
    names = {str(path.relative_to(source)).replace("/cpp/", "/"): path for path in paths}
    return sorted(
        f"tilewire/{name}"
        for name, path in names.items()
        if _LASTING_HEADER.match(name) or _OP_PLANNER.search(path.read_text())
    )


def _parameters(value):
    """A signature without its types, and with None for each default. Empty if it has none."""
    if not (inspect.isroutine(value) or inspect.isclass(value)):
        return ""
    bare = [
        each.replace(annotation=each.empty, default=each.empty if is_required(each) else None)
        for each in inspect.signature(value).parameters.values()
    ]
    return str(inspect.Signature(bare))


def is_required(parameter):
    return parameter.default is parameter.empty


def _members(owner):
    """The public attributes, fields and operators that a class has from the package."""
    for base in owner.__mro__:
        if base.__module__.startswith("tilewire"):
            yield from (n for n in getattr(base, "__dataclass_fields__", ()) if n[0] != "_")
            for name, value in vars(base).items():
                is_operator = name.endswith("__") and inspect.isfunction(value)
                if name[0] != "_" or (is_operator and name not in _AUTOMATIC):
                    yield name


def _exported(module):
    """The names in `__all__`, or the classes of a module that the package exports whole."""
    if module is not tw.stages:
        return getattr(module, "__all__", [])
    classes = inspect.getmembers(module, dataclasses.is_dataclass)
    return [name for name, value in classes if name[0] != "_"]


def python_signatures():
    """The parameters of each public function, class and method, by "module:dotted.name"."""
    found = {}
    inner = [each.name for each in pkgutil.iter_modules(tw.__path__, "tilewire.")]
    for module in (importlib.import_module(m) for m in ["tilewire", *inner] if "._" not in m):
        # Imports and pickles also name an exported class by the module that defines it.
        found |= {f"{module.__name__}:{name}": "" for name in tw.__all__ if _defines(module, name)}
        for name in _exported(module):
            value, path = getattr(module, name), f"{module.__name__}:{name}"
            found[path] = "" if name in _MADE_BY_THE_PACKAGE else _parameters(value)
            for member in _members(value) if inspect.isclass(value) else ():
                found[f"{path}.{member}"] = _parameters(getattr(value, member, None))
    return dict(sorted(found.items()))


def _defines(module, name):
    return getattr(getattr(tw, name), "__module__", None) == module.__name__


def python_break(name, released):
    """Why code that uses `name` with the `released` parameters would fail today, or None."""
    owner_name, _, member = name.rpartition(".") if "." in name.split(":")[1] else (name, "", "")
    try:
        value = pkgutil.resolve_name(owner_name)
        if member not in getattr(value, "__dataclass_fields__", ()) and member:
            value = getattr(value, member)
    except (ImportError, AttributeError):
        return "it is gone"
    return signature_break(released, inspect.signature(value)) if released else None


def signature_break(released, today):
    """Why a call that fits the `released` parameters might not fit today's, or None."""
    before = inspect.signature(eval(f"lambda {released[1:-1]}: None")).parameters
    positions = [p.name for p in today.parameters.values() if p.kind <= p.POSITIONAL_OR_KEYWORD]
    for position, old in enumerate(before.values()):
        new = today.parameters.get(old.name)
        if old.kind in (old.VAR_POSITIONAL, old.VAR_KEYWORD):
            if all(each.kind != old.kind for each in today.parameters.values()):
                return f"{old} is gone"
        elif new is None:
            return f"{old.name} is gone"
        elif old.kind != old.KEYWORD_ONLY and positions[position : position + 1] != [old.name]:
            return f"{old.name} has moved"
        elif new.kind not in (old.kind, old.POSITIONAL_OR_KEYWORD):
            return f"{old.name} has become {new.kind.description}"
    for new in today.parameters.values():
        was_required = new.name in before and is_required(before[new.name])
        is_variadic = new.kind in (new.VAR_POSITIONAL, new.VAR_KEYWORD)
        if is_required(new) and not was_required and not is_variadic:
            return f"{new.name} has become required"
    return None
