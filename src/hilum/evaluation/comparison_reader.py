"""Turning the arguments of `hilum compare` into two evaluated models."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from hilum.errors import RefusalError, list_few, pluralise
from hilum.evaluation.run_model import evaluate_run_model, require_model
from hilum.imaging.geometry import Findings
from hilum.runs.stored_models import find_model_run
from hilum.scoring.comparison import EvaluatedModel, ScoredScan
from hilum.scoring.mark_files import MarkFile, ReferenceStandard, read_scan_list
from hilum.scoring.metric import CPM
from hilum.spec.flat import find_differences
from hilum.spec.run import RunSpec
from hilum.store import Store

RUN = re.compile(r"(?P<run>[-\w]+(/[-\w]+)?)(:(?P<model>[^:]+))?")


@dataclass(frozen=True)
class ComparisonReader:
    store: Store
    annotations: Path | None
    excluded: Path | None
    scans: Path | None
    allow_empty_scans: bool
    ignore_unlisted: bool

    def read(self, *names: str) -> list[EvaluatedModel]:
        runs = {
            name: self._run(match["run"], match["model"])
            for name in names
            if (match := _match_run(name))
        }
        if runs and (self.annotations or self.excluded):
            raise RefusalError(
                f"{next(iter(runs))} is a run, which brings its own labels. Leave out "
                "--annotations and --excluded."
            )
        if runs.keys() >= set(names):
            return [runs[name] for name in names]
        reference = _build_reference(*runs.values()) if runs else self._tables(names)
        return [runs.get(name) or self._file(name, reference, bool(runs)) for name in names]

    def _run(self, run: str, model: str | None) -> EvaluatedModel:
        evaluated_model = evaluate_run_model(find_model_run(self.store, run), model)
        if not self.scans:
            return evaluated_model
        listed = read_scan_list(self.scans)
        # A scan that the list gives no patient stays with the others of its own.
        named = {
            one.patient: listed[s] for s, one in evaluated_model.scans.items() if listed.get(s)
        }
        chosen = {
            scan: replace(one, patient=listed[scan] or named.get(one.patient, one.patient))
            for scan, one in evaluated_model.scans.items()
            if scan in listed
        }
        if not chosen:
            raise RefusalError(
                f"{self.scans} lists no test scan of {run}. Those are "
                f"{list_few([*evaluated_model.scans])}."
            )
        caveats = list(evaluated_model.caveats)
        if unlisted := sorted(evaluated_model.scans.keys() - chosen):
            caveats.append(f"Left out, as {self.scans} does not list them: {list_few(unlisted)}.")
        return replace(evaluated_model, scans=chosen, caveats=caveats)

    def _tables(self, names: tuple[str, ...]) -> ReferenceStandard:
        if not (self.annotations and self.excluded and self.scans):
            raise RefusalError(
                f"{' and '.join(names)} are taken for mark files, which need labels. Give "
                "--annotations, --excluded and --scans, as for `hilum froc`."
            )
        return ReferenceStandard.read(
            self.annotations, self.excluded, self.scans, ignore_unlisted=self.ignore_unlisted
        )

    def _file(
        self, name: str, reference: ReferenceStandard, is_against_run: bool
    ) -> EvaluatedModel:
        file = MarkFile.read(
            Path(name),
            reference,
            allow_empty_scans=self.allow_empty_scans,
            ignore_unlisted=self.ignore_unlisted or is_against_run,
        )
        scans = {
            scan: ScoredScan(reference.patients[scan] or scan, reference.findings[scan], outcome)
            for scan, outcome in file.outcomes.items()
        }
        caveats = ["A mark file does not say whether its detector was trained on these scans."]
        if file.unmarked:
            caveats.append(
                f"{name} has no marks on {pluralise(len(file.unmarked), 'scan')}, counted as "
                f"searched: {list_few(file.unmarked)}."
            )
        if file.unlisted:
            caveats.append(
                f"Left out: the marks of {name} on {pluralise(len(file.unlisted), 'scan')} "
                f"outside {reference.scans_from}."
            )
        return EvaluatedModel(name, CPM, scans, caveats)


def compare_settings(store: Store, a: str, b: str) -> dict[str, tuple[Any, Any]] | None:
    """Return the settings in which two runs or models differ, or None if either is a mark file."""
    first, second = _match_run(a), _match_run(b)
    if not (first and second):
        return None
    specs = [_load_spec(store, match["run"], match["model"]) for match in (first, second)]
    return find_differences(specs[0], specs[1], first["model"], second["model"])


def _load_spec(store: Store, run: str, model: str | None) -> RunSpec:
    folder = find_model_run(store, run)
    spec, metrics = folder.run().spec, folder.status().metrics
    trained = [] if spec.prediction else [one.name for one in spec.settings.models]
    if model:
        require_model(folder, model, [*metrics["models"]] if metrics else trained)
    return spec


def _match_run(name: str) -> re.Match[str] | None:
    """Match RUN or RUN:MODEL, unless that is a file or a pipe. A folder may have a run's name."""
    is_file = Path(name).exists() and not Path(name).is_dir()
    return None if is_file else RUN.fullmatch(name)


def _build_reference(run: EvaluatedModel) -> ReferenceStandard:
    findings = {s: one.labels for s, one in run.scans.items() if isinstance(one.labels, Findings)}
    if not findings:
        raise RefusalError(f"{run.name} is no detection run. Compare it with a run of its task.")
    patients = {scan: one.patient for scan, one in run.scans.items()}
    return ReferenceStandard(findings, patients, f"the test set of {run.name}", run.name)
