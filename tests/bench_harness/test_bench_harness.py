"""The benchmark's own arithmetic, on contestants that report made-up times."""

from pathlib import Path

import pytest
from benchmarks import goals, tables
from benchmarks.pairing import Contestant
from benchmarks.results import Case, Report, Result, Timing, paired_ratio
from benchmarks.session import Session, matches


def steady(name, seconds, log=None, **options):
    def run(calls):
        if log is not None:
            log.append(name)
        return calls * seconds

    return Contestant(name, run, pids=[], **options)


def product(name, ours, peer, tags=("f32", "resident"), group="large", megabytes=1):
    """A result of a billion operations, which a second makes 1 GOP/s."""
    case = Case("gemm", group, name, 1, tags, 10**9, megabytes << 20)
    return Result(
        case, [Timing("strict", True, seconds=[ours]), Timing("p", False, seconds=[peer])]
    )


def machine():
    figures = {
        "f32 peak (GOP/s)": 100,
        "reading 256 KiB (GB/s)": 500,
        "reading 65536 KiB (GB/s)": 1,
    }
    return Result(Case("gemm", "limits", "machine", 1), figures=figures)


def first_standing(*results):
    return next(goals.standings(Report(results=[machine(), *results])))


def test_pairing_cancels_a_slow_spell():
    ours = Timing("strict", True, seconds=[1, 1, 9, 9, 9])
    ratio = paired_ratio(ours, [Timing("peer", False, seconds=[2, 2, 18, 18, 18])])
    assert (ratio.low, ratio.median, ratio.high) == (2, 2, 2)


def test_blocks_alternate_and_the_ratio_is_against_the_fastest_peer_of_like_kind():
    log = []
    contestants = [
        steady("strict", 0.01, log, ours=True),
        steady("close", 0.02, log),
        steady("distant", 0.2),
        steady("winograd", 0.005, kind="fast"),
    ]
    result = Session(Path(), [1]).compare(Case("s", "g", "n", 1), contestants, seconds=0)
    assert log[2:] == ["strict", "close", "close", "strict", "strict", "close"]
    assert [len(timing.seconds) for timing in result.timings] == [3, 3, 1, 3]
    ratio = result.ratio(result.ours()[0])
    assert (ratio.peer.name, ratio.median) == ("close", 2)


def test_a_baseline_is_a_peer_whatever_the_filter_on_peers():
    session = Session(Path(), [1], peer_filters=["none"])
    contestants = [steady("strict", 2, ours=True), steady("baseline_strict", 1), steady("mkl", 0.5)]
    result = session.compare(Case("s", "g", "n", 1), contestants, seconds=0)
    ratio = result.ratio(result.ours()[0])
    assert (ratio.peer.name, ratio.median) == ("baseline_strict", 0.5)


def test_a_wrong_result_is_a_failure_and_gets_no_timing():
    def check():
        raise ArithmeticError("wrong")

    case = Case("gemm", "large", "wrong", 1, ("f32", "resident"))
    result = Session(Path(), [1]).compare(case, [steady("strict", 1, ours=True, check=check)])
    assert (result.timings, result.failures) == ([], ["strict: wrong"])
    assert first_standing(product("right", 1, 2), result).verdict == "1 failed"


@pytest.mark.parametrize(
    ("peer_seconds", "verdict"),
    [((1, 1), "met"), ((1, 1.2), "aim met"), ((1, 0.9), "missed"), ((2, 0.7), "mean met")],
)
def test_a_goal_needs_its_mean_and_its_floor(peer_seconds, verdict):
    results = [product(str(i), 1, seconds) for i, seconds in enumerate(peer_seconds)]
    assert first_standing(*results, product("x", 1, 0.1, group="unlisted")).verdict == verdict


def test_a_shape_at_a_limit_passes_whatever_its_ratio():
    assert first_standing(product("arithmetic", 0.011, 0.005)).verdict == "met"
    assert first_standing(product("memory", 0.11, 0.05, megabytes=100)).verdict == "met"
    assert first_standing(product("cached", 0.03, 0.01, megabytes=32)).verdict == "missed"


def test_filters_take_globs_alternatives_and_negations():
    words = ["conv", "56x56_64-64_k3", "f32"]
    assert matches(words, ["gemm,conv", "*_k3", "^int8"])
    assert not matches(words, ["conv", "^f32"])
    assert not matches(words, ["56"])


def test_reports_survive_json_and_a_later_run_replaces_its_cases(tmp_path):
    Report(results=[product("a", 1, 1), product("b", 1, 1)]).save(tmp_path / "first.json")
    report = Report.load(tmp_path / "first.json")
    report.merge(Report(results=[product("b", 1, 4)]))
    assert report.results == [product("a", 1, 1), product("b", 1, 4)]
    assert "| gemm large f32 resident strict | 2.00 (1.00–4.00) |" in tables.summary(report)
    assert "| b f32 resident | strict | 1000 ms, 1 GOP/s, –, 4.00× p" in tables.shapes(report)
