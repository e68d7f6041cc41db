"""Splitting patients into training, validation and test sets.

Adding scans never moves an existing patient between the sets.
"""

import hashlib
from collections.abc import Callable, Sequence
from itertools import combinations, groupby

from hilum.datasets.manifest import Case, Fold
from hilum.datasets.patient_ids import canonical_id, patients_by_name
from hilum.errors import RefusalError, list_few, pluralise
from hilum.spec.data import MOST_FOLDS, Split

Rule = Callable[[Case], bool]
Parts = dict[str, list[Case]]
SplitCheck = Callable[[list[Case]], str | None]

USUAL_SCANS_PER_PATIENT = 4  # or fewer


def check_has_nodules(cases: list[Case]) -> str | None:
    return None if any(case.nodules for case in cases) else "nodule"


def make_class_check(classes: Sequence[str]) -> SplitCheck:
    def split_check(cases: list[Case]) -> str | None:
        present = {case.label for case in cases}
        return next((f"case of {label}" for label in classes if label not in present), None)

    return split_check


def make_folds(cases: Sequence[Case], spec: Split, split_check: SplitCheck) -> list[Fold]:
    """Split the cases into folds. `split_check` returns what a set needs but lacks, if anything."""
    spec = _resolve_patient_names(spec, cases)
    _refuse_unknown_names(cases, spec)
    first, *later = [list(group) for _, group in groupby(cases, lambda case: case.source)]
    folds = _split_source(first, spec)
    for own in later:
        _add_source(folds, own, spec)
    for name, parts in folds.items():
        _check_fold(name, parts, split_check)
    return [
        Fold(name=name, **{part: [case.id for case in parts[part]] for part in parts})
        for name, parts in folds.items()
    ]


def select_folds(folds: list[Fold], spec: Split) -> list[Fold]:
    if spec.only_folds and len(folds) == 1:
        raise RefusalError("split.onlyFolds is set, but there is one test set. Set split.folds.")
    if max(spec.only_folds, default=0) >= len(folds):
        raise RefusalError(
            f"split.onlyFolds names {max(spec.only_folds)}. The folds are 0 to {len(folds) - 1}."
        )
    return [folds[number] for number in sorted(set(spec.only_folds))] or folds


def _resolve_patient_names(spec: Split, cases: Sequence[Case]) -> Split:
    """Return the spec with patient ids in place of folders, other spellings and scan ids."""
    patients = {case.patient for case in cases}
    if patients.issuperset([*spec.test_patients, *spec.validation_patients]):
        return spec
    by_name = {
        canonical_id(name): case.patient for case in cases for name in (case.id, case.split_key)
    } | patients_by_name(cases)

    def resolve(names: list[str]) -> list[str]:
        return [n if n in patients else by_name.get(canonical_id(n), n) for n in names]

    fields = ("test_patients", "validation_patients")
    return spec.model_copy(update={field: resolve(getattr(spec, field)) for field in fields})


def _split_source(cases: Sequence[Case], spec: Split) -> dict[str, Parts]:
    """Return the folds of one source, by name."""
    spec = _apply_layout_split(spec, cases)
    folds = {}
    for name, is_test in _build_test_rules(spec, _list_subsets(cases)).items():
        test = [case for case in cases if is_test(case)]
        others = [case for case in cases if not is_test(case)]
        validates = _build_validation_rule(spec, others, test)
        folds[name] = {
            "training": [case for case in others if not validates(case)],
            "validation": [case for case in others if validates(case)],
            "test": test,
        }
    return folds


def _add_source(folds: dict[str, Parts], cases: Sequence[Case], spec: Split) -> None:
    """Add a further source's cases to the existing folds. A known patient stays in their set."""
    if len(folds) > 1:
        spec = spec.model_copy(update={"folds": len(folds)})
        has_use_for_subsets = len(_list_subsets(cases)) >= len(folds)
    else:
        has_use_for_subsets = bool(spec.test_subsets or spec.validation_subsets)
    if not has_use_for_subsets:
        cases = [case.model_copy(update={"subset": None}) for case in cases]
    for name, parts in _split_source(cases, spec).items():
        places = {case.patient: part for part, placed in folds[name].items() for case in placed}
        for part, part_cases in parts.items():
            for case in part_cases:
                folds[name][places.get(case.patient, part)].append(case)


def _list_subsets(cases: Sequence[Case]) -> list[int]:
    return sorted({case.subset for case in cases if case.subset is not None})


def _apply_layout_split(spec: Split, cases: Sequence[Case]) -> Split:
    """Fill in each set that the spec leaves open from folders such as test/, or a split column."""
    if spec.folds:
        return spec
    taken = {*spec.test_patients, *spec.validation_patients}
    named = {
        f"{part}_patients": {case.patient for case in cases if case.part == part} - taken
        for part, is_named in (("test", spec.names_test), ("validation", spec.names_validation))
        if not is_named
    }
    training = {case.patient for case in cases if case.part == "training"}
    if shared := sorted(training & set().union(*named.values())):
        raise RefusalError(
            f"The source puts {list_few(shared)} both in training and in another set. "
            "Give each patient one set, or set split.folds."
        )
    return spec.model_copy(update=named)


def _build_test_rules(spec: Split, subsets: list[int]) -> dict[str, Rule]:
    def is_unplaced(case: Case) -> bool:
        """Tell whether a scan has no subset, like a missing one, which is scored and not lost."""
        return bool(subsets) and case.subset is None

    if spec.names_test:
        return {
            "holdout": lambda case: (
                case.subset in spec.test_subsets
                or case.patient in spec.test_patients
                or is_unplaced(case)
            )
        }
    if len(subsets) > 1 and spec.names_validation:
        raise RefusalError("split names a validation set, so it must name testSubsets too.")
    if len(subsets) < 2 and not spec.folds:
        return {
            "holdout": lambda case: (
                not _is_named_validation(case, spec)
                and _hash_to_unit_interval(spec, "test", case) < spec.test_share
            )
        }

    count = spec.folds or len(subsets)
    if len(subsets) > 1 and count > len(subsets):
        raise RefusalError(
            f"split.folds is {count}, but the source has {pluralise(len(subsets), 'subset')}. "
            "Add the other subsets, or lower split.folds."
        )

    if count > MOST_FOLDS:
        raise RefusalError(
            f"The source's {count:,} subsets would be as many folds; the limit is {MOST_FOLDS}. "
            "Set split.folds."
        )
    places = {subset: place for place, subset in enumerate(subsets)}

    def choose_fold(case: Case) -> int:
        if len(subsets) < 2:
            return int(_hash_to_unit_interval(spec, "test", case) * count)
        return 0 if case.subset is None else places[case.subset] % count

    def in_fold(number: int) -> Rule:
        return lambda case: choose_fold(case) == number

    return {f"fold{number}": in_fold(number) for number in range(count)}


def _build_validation_rule(spec: Split, others: list[Case], test: list[Case]) -> Rule:
    if spec.names_validation:
        return lambda case: _is_named_validation(case, spec)
    subsets = _list_subsets(others)
    if len(subsets) < 2:
        return lambda case: _hash_to_unit_interval(spec, "validation", case) < spec.validation_share
    # Take the subsets before the test set, wrapping around, so that each fold has its own.
    first_test = min((case.subset for case in test if case.subset is not None), default=0)
    subsets.sort(key=lambda subset: (subset >= first_test, -subset))
    count = min(max(round(spec.validation_share * len(subsets)), 1), len(subsets) - 1)
    return lambda case: case.subset in subsets[:count]


def _is_named_validation(case: Case, spec: Split) -> bool:
    return case.subset in spec.validation_subsets or case.patient in spec.validation_patients


def _hash_to_unit_interval(spec: Split, purpose: str, case: Case) -> float:
    """Hash the case's patient to a number that is uniform in [0, 1)."""
    patient = case.split_key or case.patient
    digest = hashlib.sha256(f"{spec.seed}/{purpose}/{patient}".encode()).digest()
    return int.from_bytes(digest[:6]) / 2**48


def _refuse_unknown_names(cases: Sequence[Case], spec: Split) -> None:
    if absent := {*spec.test_subsets, *spec.validation_subsets} - {case.subset for case in cases}:
        raise RefusalError(f"split names subset{min(absent)}, but no scan is in such a folder.")
    named = {*spec.test_patients, *spec.validation_patients}
    if unknown := sorted(named - {case.patient for case in cases}):
        raise RefusalError(f"split names patients that the source lacks: {list_few(unknown)}.")
    for case in cases:
        is_test = case.subset in spec.test_subsets or case.patient in spec.test_patients
        if is_test and _is_named_validation(case, spec):
            raise RefusalError(f"split names {case.title} for both test and validation. Pick one.")


def _explain_few_patients(cases: list[Case]) -> str:
    """Return a hint if many scans were taken for one patient's, which may be the real cause."""
    patients = sorted({case.patient for case in cases})
    if len(cases) <= USUAL_SCANS_PER_PATIENT * len(patients):
        return ""
    return (
        f" The {len(cases)} scans count as those of {pluralise(len(patients), 'patient')}: "
        f"{list_few(patients)}. If they are of more people, add a table with a patient column."
    )


def _check_fold(fold: str, parts: Parts, split_check: SplitCheck) -> None:
    for part, cases in parts.items():
        if lacking := split_check(cases):
            raise RefusalError(
                f"The {part} set of {fold} has {pluralise(len(cases), 'scan')} and no {lacking}. "
                "Add data, use "
                "fewer folds or another split.seed, or name the test and validation patients."
                f"{_explain_few_patients([case for group in parts.values() for case in group])}"
            )
    for one, other in combinations(parts, 2):
        patients = {case.patient: case for case in parts[one]}
        # Classification compares each slice's pixels later, and reports the copies.
        contents = {c.image_fingerprint: c for c in parts[one] if not c.refusal and not c.label}
        for case in parts[other]:
            if twin := patients.get(case.patient) or contents.get(case.image_fingerprint):
                raise RefusalError(
                    f"{twin.title} and {case.title} are of one patient, but fall in the {one} and "
                    f"{other} sets of {fold}. Give them one subset and patient, or remove one."
                )
