"""The promote step: compare the run's model with the name's, and move the name if it passes."""

from dataclasses import replace

from hilum.errors import RefusalError
from hilum.evaluation.gate import GateDecision, apply_gate
from hilum.evaluation.test_set import TestSet
from hilum.models.bundle import FILE_NAME, Bundle
from hilum.pipeline.promotion import PREDICT_CURRENT
from hilum.pipeline.summaries import EvaluateSummary, PromoteSummary
from hilum.runs.registry import Candidate, ModelRegistry, ModelVersion, NameMovedError
from hilum.scoring.comparison import compare_models
from hilum.scoring.paired import Comparison
from hilum.spec.promotion import Promotion
from hilum.telemetry import log
from hilum.worker.applied_model import AppliedModel
from hilum.worker.context import Context

ONLY_FOR_COMPARE = {"a_name", "b_name", "left_out", "caveats", "settings"}


def promote(context: Context) -> None:
    gate, comparison = context.spec.promotion, _compare_with_current(context)
    assert gate
    decision = _decide_and_move(context, gate, comparison)
    change = "moved to this run's model" if decision.passes else "was not moved"
    summary = PromoteSummary(
        name=gate.name,
        outcome="Promoted" if decision.passes else "Kept",
        reason=decision.reason,
        message=f"The name {gate.name} {change}. {decision.why}",
        comparison=comparison.model_dump(mode="json", exclude=ONLY_FOR_COMPARE)
        if comparison
        else None,
    )
    log.info("promotion", outcome=summary.outcome, detail=summary.message)
    context.publish(summary)


def _compare_with_current(context: Context) -> Comparison | None:
    """Compare the two models on the test patients that are new to both, if there are any.

    A scan that the current model refuses is left out, so that the new one gains nothing by it.
    One that only the new model refuses counts against that one.
    """
    if PREDICT_CURRENT not in context.step.needs:
        return None
    current = TestSet(context, AppliedModel(context, PREDICT_CURRENT)).evaluated_model(
        "the current model"
    )
    accepted = {scan: scored for scan, scored in current.scans.items() if not scored.is_refused}
    new = TestSet(context).evaluated_model("the new model")
    try:
        return compare_models(
            replace(current, scans=accepted), new, whole_scans_if_slices_differ=True
        )
    except RefusalError:  # no scan is left, or none with a finding
        return None


def _decide_and_move(
    context: Context, gate: Promotion, comparison: Comparison | None
) -> GateDecision:
    if partial := context.manifest.partial:
        return GateDecision("PartialRun", f"This run has only {partial}. Run them all.")
    file, run = context.input("ensemble", FILE_NAME), context.folder.title
    model = Candidate(file, Bundle.load(file).digest(), context.spec.task, run)
    names, versions = ModelRegistry(context.store), context.step.arguments["moves"]
    if settled := _find_earlier_decision(names.history(gate.name), model):
        return settled

    metrics = EvaluateSummary.model_validate(context.load_result("evaluate").summary).metrics
    assert metrics
    if not (decision := apply_gate(gate, metrics, comparison, is_first=not versions)).passes:
        return decision
    try:
        names.promote(gate.name, model, after=versions, why=decision.why)
    except NameMovedError:
        return GateDecision(
            "NameMoved",
            "It was moved while this run went on, so this model was not compared with the one "
            "that it has now. Start the run again to compare them; finished steps are kept.",
        )
    return _find_earlier_decision(names.history(gate.name), model) or decision


def _find_earlier_decision(history: list[ModelVersion], model: Candidate) -> GateDecision | None:
    """Decide for a model that has had the name before, unless this very step promoted it."""
    if not (own := [version for version in history if version.digest == model.digest]):
        return None
    last = history[-1]
    if last.digest != model.digest:
        return GateDecision(
            "RolledBack",
            f"This model had it from move {own[-1].number}, and has lost it since. "
            f"`hilum names set {last.name} {model.run}` gives it back.",
        )
    if (last.how, last.run) != ("promoted", model.run):
        return GateDecision("SameModel", f"It has had this very model since move {last.number}.")
    return None
