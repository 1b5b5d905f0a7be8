"""The speeds that Tilewire aims for, and how a report measures up to each."""

from __future__ import annotations

import statistics
from collections.abc import Iterator
from dataclasses import dataclass

from . import limits
from .results import Case, Report, Result, Timing
from .session import matches

# A shape that reaches this share of the machine's limit passes whatever its ratio.
AT_THE_LIMIT = 0.9


@dataclass(frozen=True)
class Goal:
    """A geometric mean of ratios against the fastest peer on each shape."""

    title: str
    filters: str
    must: float
    aim: float | None = None
    math: str = "strict"
    # A filter on the peers' names and kinds; by default, all that are comparable.
    peers: str | None = None
    # No single shape may be below this.
    floor: float = 0.8


BIG = "gemm large,transformer"
GOALS = [
    Goal("f32 strict, large and transformer", f"{BIG} f32", 0.98, 1.05),
    Goal("f32 strict, small and skinny", "gemm small,skinny f32", 1.1, 1.5),
    Goal("f32 fast, 2048³ and up", "gemm huge f32", 0.98, 1.2, "fast"),
    Goal(
        "int8, large and transformer, against saturating peers",
        f"{BIG} int8",
        0.78,
        1.0,
        peers="saturating",
        floor=0.65,
    ),
    Goal("the same against oneDNN", f"{BIG} int8", 0.75, peers="onednn,onednn_gemm", floor=0.65),
    Goal("the same against gemmlowp", f"{BIG} int8", 1.8, peers="gemmlowp"),
    Goal("int8, all classes, against exact peers", "gemm int8", 1.0, 1.3, peers="exact"),
    Goal("Q4_0 fast against MatMulNBits", "gemm q4_0", 1.1, 1.6, "fast"),
    Goal("conv strict, channels last", "conv f32 last", 1.0, 1.15),
    Goal("the same, ResNet-50's layers", "conv resnet50 f32 last", 0.9),
    Goal("conv strict, channels first", "conv f32 first", 1.2, 1.6),
    Goal(
        "dense 3×3 stride-1 conv fast, against oneDNN and ONNX Runtime",
        "conv f32 3x3s1",
        1.4,
        2.0,
        "fast",
        "onednn,onednn_reordered,onnxruntime",
    ),
    Goal("the same against ncnn", "conv f32 3x3s1", 1.0, 1.2, "fast", "ncnn*"),
    Goal(
        "int8 conv against saturating oneDNN",
        "conv int8",
        0.78,
        1.0,
        peers="onednn,onednn_reordered",
        floor=0.65,
    ),
    *(
        Goal(f"drawn shapes, strict: {group}", f"drawn {group}", 1.0, 1.15)
        for group in ("few_rows", "narrow", "general", "pointwise", "dense", "depthwise")
    ),
    Goal("f32 image models, strict", "models images f32 b1", 1.05, 1.2, floor=0.9),
    Goal("the same, fast", "models images f32 b1", 1.25, 1.5, "fast"),
    Goal("int8 image models", "models images int8 b1", 1.0, 1.3),
    Goal("encoders and ViT, strict", "models encoders f32", 1.1, 1.3),
    Goal("MiniLM, dynamically quantized", "models encoders int8", 1.0, 1.3),
    Goal("32 sentences of mixed length, against a padded batch", "models mixed", 1.5, 2.5),
    Goal("16 callers of a served MiniLM, throughput", "served sentences 16_callers", 1.3, 2.0),
    Goal("K-quant products, fast, against ggml", "blocks k_quants", 1.0, 1.5, "fast"),
    Goal("top-10 search, against FAISS and NumPy", "search top10", 1.0),
]


@dataclass(frozen=True)
class Score:
    case: Case
    ratio: float
    at_the_limit: bool


@dataclass(frozen=True)
class Standing:
    """How one goal fares at one thread count."""

    goal: Goal
    threads: int
    scores: list[Score]
    # Shapes on which Tilewire gave no timing, having crashed or been wrong.
    failed: int

    @property
    def mean(self) -> float:
        return statistics.geometric_mean(score.ratio for score in self.scores)

    @property
    def credited_mean(self) -> float:
        """With each shape that is at the limit counted as no less than the goal."""
        return statistics.geometric_mean(
            max(score.ratio, self.goal.must) if score.at_the_limit else score.ratio
            for score in self.scores
        )

    @property
    def worst(self) -> Score:
        return min(self.scores, key=lambda score: score.ratio)

    @property
    def below_floor(self) -> list[Score]:
        return [s for s in self.scores if s.ratio < self.goal.floor and not s.at_the_limit]

    @property
    def verdict(self) -> str:
        if self.failed:
            return f"{self.failed} failed"
        if self.credited_mean < self.goal.must - 1e-9:
            return "missed"
        if self.below_floor:
            return "mean met"
        return "aim met" if self.goal.aim and self.mean >= self.goal.aim else "met"


def _judged(result: Result, goal: Goal) -> Timing | None:
    """A matrix times one column, both inline, is bound by the strict order, so `fast` stands in."""
    math = "fast" if {"f32", "column", "inline"} <= set(result.case.tags) else goal.math
    return next((timing for timing in result.ours() if timing.name == math), None)


def _standing(report: Report, goal: Goal, threads: int) -> Standing:
    def accept(peer: Timing) -> bool:
        return matches([peer.name, peer.kind], [goal.peers or "*"])

    scores = []
    failed = 0
    for result in report.results:
        case = result.case
        if case.threads != threads or not matches(case.words, [*goal.filters.split(), "^unlisted"]):
            continue
        if (ours := _judged(result, goal)) is None:
            failed += 1
        elif ratio := result.ratio(ours, accept if goal.peers else None):
            share = limits.share(report, case, ours) or 0
            scores.append(Score(case, ratio.median, share >= AT_THE_LIMIT))
    return Standing(goal, threads, scores, failed)


def standings(report: Report) -> Iterator[Standing]:
    """Of each goal that the report has shapes for."""
    for goal in GOALS:
        for threads in sorted({result.case.threads for result in report.results}):
            if (standing := _standing(report, goal, threads)).scores:
                yield standing


NARROWING = {"f32": "strict", "bf16": "strict", "int8": "strict", "q4_0": "fast"}


def narrowing(report: Report) -> dict[int, list[float]]:
    """By threads, the seconds of resident 1×4096×4096 in each type. Each should beat the last."""
    seconds: dict[int, list[float]] = {}
    for dtype, math in NARROWING.items():
        for result in report.results:
            if matches(result.case.words, ["gemm", "1x4096x4096", "resident", dtype]):
                found = [timing.median for timing in result.ours() if timing.name == math]
                seconds.setdefault(result.case.threads, []).extend(found)
    return {threads: row for threads, row in seconds.items() if len(row) == len(NARROWING)}
