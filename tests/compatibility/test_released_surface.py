"""Every name that a release offered is still there."""

import hashlib
import inspect

import pytest
import recordings
import surface
from harness import BIN
from releases import RELEASES

each_release = pytest.mark.parametrize("release", RELEASES, ids=str)


def missing(promised, today):
    """The promised words that each name lacks today."""
    lacking = {name: set(w.split()) - set(today.get(name, ())) for name, w in promised.items()}
    return {name: sorted(words) for name, words in lacking.items() if words}


def test_buf_compares_the_protos_with_those_of_the_latest_release():
    digest = hashlib.sha256(recordings.BASELINE.read_bytes()).hexdigest()
    assert digest == RELEASES[-1].promises["baseline_sha256"]


@each_release
def test_flags_and_their_variables(release):
    today = surface.flags(BIN / "tilewire-server") | surface.flags(BIN / "tilewire")
    assert missing(release.promises["flags"], today) == {}


@each_release
def test_metrics_with_their_types_and_labels(release, server):
    assert missing(release.promises["metrics"], surface.metrics(server)) == {}


@each_release
def test_python_names_and_signatures(release):
    promised = release.promises["python"].items()
    breaks = {name: surface.python_break(name, parameters) for name, parameters in promised}
    assert {name: why for name, why in breaks.items() if why} == {}


@pytest.mark.parametrize(
    ("today", "why"),
    [
        (lambda a, b=1, c=2, *, d=3, e=4: None, None),
        (lambda a, b=1: None, "c is gone"),
        (lambda b, a, *, c=2: None, "a has moved"),
        (lambda a, *, b=1, c=2: None, "b has moved"),
        (lambda a, /, b=1, *, c=2: None, "a has become positional-only"),
        (lambda a, b, *, c=2: None, "b has become required"),
        (lambda a, b=1, *, c=2, d: None, "d has become required"),
    ],
)
def test_a_signature_may_only_grow(today, why):
    assert surface.signature_break("(a, b=None, *, c=None)", inspect.signature(today)) == why
