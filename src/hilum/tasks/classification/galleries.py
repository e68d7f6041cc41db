"""The test slices that a report shows: the worst mistakes, and those that decided a scan."""

from typing import NamedTuple

import numpy as np

from hilum.datasets.manifest import Case
from hilum.evaluation.test_set import TestSet
from hilum.tasks.classification.evaluation import Results
from hilum.tasks.classification.overlays import as_jpeg_uri, draw_overlay
from hilum.tasks.classification.pooling import are_familiar, find_deciding_slices
from hilum.tasks.classification.slice_index import name_slice
from hilum.tasks.classification.slices import PreparedSlices
from hilum.worker.scans import PreparedScans

SHOWN = 12


class Shown(NamedTuple):
    patient: str
    scan: str
    slice: str | None  # None for a whole scan, or a picture that stands alone
    truth: str | None
    called: str
    probability: float
    pictures: list[str]  # data URIs
    attention: dict[str, float]  # of a scan's pictured slices, by their names


class Answer(NamedTuple):
    case: Case
    number: int | None  # of a slice, or None for the whole scan
    called: str
    probability: float


def show_mistakes(test_set: TestSet, results: Results, *, by_scan: bool) -> list[Shown]:
    """Show the most confident mistakes, one for a patient."""
    wrong = [
        one for one in _list_answers(test_set, results, by_scan) if one.called != one.case.label
    ]
    worst = {one.case.patient: one for one in sorted(wrong, key=lambda one: one.probability)}
    ranked = sorted(worst.values(), key=lambda one: -one.probability)
    return [_show(test_set, results, one) for one in ranked[:SHOWN]]


def show_decisions(test_set: TestSet, results: Results) -> list[Shown]:
    """Show the deciding slices of some scans of each class that are rightly classified."""
    answers = [
        one
        for one in _list_answers(test_set, results, by_scan=True)
        if one.called == one.case.label and len(results[one.case.id].probabilities) > 1
    ]
    each = max(SHOWN // len(test_set.label_names), 1)
    by_class = [[one for one in answers if one.called == c][:each] for c in test_set.label_names]
    return [_show(test_set, results, one) for own in by_class[:SHOWN] for one in own]


def _list_answers(test_set: TestSet, results: Results, by_scan: bool) -> list[Answer]:
    answers = []
    for case in (case for case in test_set.cases if case.id in results):
        own = results[case.id]
        rows = [(None, own.pool()[0])] if by_scan else enumerate(own.probabilities)
        answers += [
            Answer(case, number, test_set.label_names[row.argmax()], row.max())
            for number, row in rows
            if are_familiar(row)
        ]
    return answers


def _show(test_set: TestSet, results: Results, answer: Answer) -> Shown:
    case, names = answer.case, [*test_set.records[answer.case.id].slices]
    if answer.number is None:
        weights = results[case.id].pool()[1]
        name, numbers = None, find_deciding_slices(weights)
        attention = {names[n]: float(weights[n]) for n in numbers}
    else:
        name, numbers, attention = name_slice(case, names[answer.number]), [answer.number], {}
    with PreparedScans(test_set.context).fetch_temporarily(case.id) as folder:
        images = np.array(PreparedSlices.open(folder).pixels[numbers])
    pictures = [as_jpeg_uri(draw_overlay(pixels)) for pixels in images]
    return Shown(
        case.patient,
        case.id,
        name,
        case.label,
        answer.called,
        answer.probability,
        pictures,
        attention,
    )
