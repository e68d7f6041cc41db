"""Comparing two models on the scans that both were tested on with the same labels."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from hilum.errors import RefusalError, list_few
from hilum.imaging.geometry import Findings
from hilum.scoring.matching import ScanOutcome
from hilum.scoring.metric import CPM, Metric
from hilum.scoring.paired import (
    FEWEST_DIFFERING,
    Comparison,
    compare_detections,
    compare_means,
)

ROUGH_BELOW_GROUPS = 30


@dataclass(frozen=True)
class ScoredScan:
    patient: str
    labels: Findings | str | None  # or a class, or a mask's digest; None if they were not read
    outcome: ScanOutcome | None = None  # in detection
    scores: dict[str, float] = field(default_factory=dict)  # otherwise: of itself or each slice
    fingerprint: str = ""
    is_refused: bool = False
    whole_score: float | None = None  # of the scan as one case, where `scores` are of its slices


Pairs = Mapping[str, tuple[ScoredScan, ScoredScan]]


@dataclass(frozen=True)
class EvaluatedModel:
    name: str
    metric: Metric
    scans: dict[str, ScoredScan]
    caveats: list[str]


class ModelComparison(Comparison):
    """A comparison of two named models, with all that limits it."""

    a_name: str
    b_name: str
    left_out: dict[str, list[str]]  # ids, by the cause
    caveats: list[str]
    settings: dict[str, tuple[Any, Any]] | None = None  # that differ, if both come from runs


def compare_models(
    a: EvaluatedModel, b: EvaluatedModel, *, whole_scans_if_slices_differ: bool = False
) -> ModelComparison:
    """Compare two models on the scans that both were tested on with the same labels.

    Slices that only one of them cut are left out, unless such scans are to be compared whole.
    They always are if either model is scored by whole scans.
    """
    if a.metric != b.metric:
        raise RefusalError(
            f"{a.name} is scored by {a.metric.title} and {b.name} by {b.metric.title}. "
            "Compare two models of the same task."
        )
    both = {scan: (a.scans[scan], b.scans[scan]) for scan in sorted(a.scans.keys() & b.scans)}
    pairs = {scan: pair for scan, pair in both.items() if _same_labels(*pair)}
    if not pairs:
        cause = "give other labels to every scan that both" if both else "have no scan that both"
        raise RefusalError(
            f"{a.name} and {b.name} {cause} were tested on, so they cannot be paired. "
            "Test both on the same source with the same split."
        )
    left_out = {
        "only_in_a": a.scans.keys() - both,
        "only_in_b": b.scans.keys() - both,
        "other_labels": both.keys() - pairs,
    }
    # A model that lacks patient ids has more patients, named after their scans. Use the other's.
    patients = min(
        ({scan: model.scans[scan].patient for scan in pairs} for model in (a, b)),
        key=lambda named: (len({*named.values()}), len(named.keys() & named.values())),
    )
    if a.metric == CPM:
        comparison = _compare_by_cpm(pairs, patients)
    else:
        is_by_scan = any(scan in one.scores for scan, pair in pairs.items() for one in pair)
        if whole_scans_if_slices_differ or is_by_scan:
            pairs = {scan: _pool_if_slices_differ(scan, *pair) for scan, pair in pairs.items()}
        ours, theirs = (_list_slice_scores(pairs, model) for model in (0, 1))
        common = {item: patients[scan] for item, (scan, _) in ours.items() if item in theirs}
        if not common:
            raise RefusalError(
                f"{a.name} and {b.name} share no slice. Give both the same preprocessing settings."
            )
        scores = [{item: model[item][1] for item in common} for model in (ours, theirs)]
        comparison = compare_means(a.metric, scores[0], scores[1], common)
        comparison.resampled = "scans" if all(s == p for s, p in patients.items()) else "patients"
        left_out["other_slices"] = ours.keys() ^ theirs.keys()
    caveats = [*a.caveats, *b.caveats, *_list_caveats(comparison, pairs)]
    return ModelComparison(
        **dict(comparison),
        a_name=a.name,
        b_name=b.name,
        left_out={cause: sorted(ids) for cause, ids in left_out.items() if ids},
        caveats=list(dict.fromkeys(caveats)),
    )


def _same_labels(one: ScoredScan, other: ScoredScan) -> bool:
    if isinstance(one.labels, Findings) and isinstance(other.labels, Findings):
        return _sort_and_round(one.labels) == _sort_and_round(other.labels)
    return one.labels is None or other.labels is None or one.labels == other.labels


def _sort_and_round(findings: Findings) -> object:
    """Return findings in a form that ignores their order and differences below 0.01 mm."""
    return [sorted(one.rows().round(2).tolist()) for one in (findings.nodules, findings.excluded)]


def _compare_by_cpm(pairs: Pairs, patients: Mapping[str, str]) -> Comparison:
    a = {scan: one.outcome for scan, (one, _) in pairs.items() if one.outcome}
    b = {scan: other.outcome for scan, (_, other) in pairs.items() if other.outcome}
    if not any(len(outcome.nodules) for outcome in a.values()):
        raise RefusalError(
            f"The scans that both were tested on ({list_few([*pairs])}) have no nodule, and so no "
            "sensitivity. Test both on scans with nodules."
        )
    return compare_detections(a, b, patients)


def _pool_if_slices_differ(
    scan: str, one: ScoredScan, other: ScoredScan
) -> tuple[ScoredScan, ScoredScan]:
    if one.whole_score is None or other.whole_score is None or [*one.scores] == [*other.scores]:
        return one, other
    return (
        replace(one, scores={scan: one.whole_score}),
        replace(other, scores={scan: other.whole_score}),
    )


def _list_slice_scores(pairs: Pairs, model: int) -> dict[str, tuple[str, float]]:
    """Return each slice's scan and score for model 0 or 1. A refused scan's slices score 0."""
    scores: dict[str, tuple[str, float]] = {}
    for scan, pair in pairs.items():
        own, other = pair[model], pair[1 - model]
        if own.is_refused:  # only the other model knows its slices
            scores |= dict.fromkeys(other.scores, (scan, 0.0))
        else:
            scores |= {item: (scan, score) for item, score in own.scores.items()}
    return scores


def _list_caveats(comparison: Comparison, pairs: Pairs) -> list[str]:
    caveats = []
    if comparison.interval and comparison.resampled == "scans":
        caveats.append(
            "No patient ids are known, so scans were resampled. If several are of one patient, "
            "the interval is too narrow: name the patients with --scans."
        )
    if comparison.interval and comparison.differing < FEWEST_DIFFERING:
        caveats.append(
            f"A and B differ on {comparison.differing} of the {comparison.resampled}, too few for "
            "resampling to show how far they might differ on others. The interval may be too "
            "narrow."
        )
    elif comparison.interval and comparison.groups < ROUGH_BELOW_GROUPS:
        caveats.append(
            f"With only {comparison.groups} {comparison.resampled}, the interval is rough."
        )
    for number, letter in enumerate("AB"):
        if refused := [scan for scan, pair in pairs.items() if pair[number].is_refused]:
            caveats.append(f"Refused by {letter}, and so counted as missed: {list_few(refused)}.")
    fingerprints = {scan: {one.fingerprint for one in pair} - {""} for scan, pair in pairs.items()}
    if changed := [scan for scan in fingerprints if len(fingerprints[scan]) > 1]:
        caveats.append(
            f"The files of {list_few(changed)} have other fingerprints in B than in A: they were "
            "changed, or one run read a bucket with a version of Hilum that compared ETags."
        )
    return caveats
