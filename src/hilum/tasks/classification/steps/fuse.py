"""The fuse step: fit one head on the chosen layers of a fold's members, and test it."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from hilum.models.bundle import FILE_NAME, Bundle
from hilum.pipeline.results import collect_provenance
from hilum.spec.classification import Classification
from hilum.tasks.classification.card import FoldFusion, LayerChoice
from hilum.tasks.classification.explanation import Explanation
from hilum.tasks.classification.fold_data import FoldData
from hilum.tasks.classification.members import Member, iterate_features
from hilum.tasks.classification.nn.fitting import fit_head
from hilum.tasks.classification.nn.fusion import withhold_labels
from hilum.tasks.classification.nn.heads import KernelHead, measure_contrast
from hilum.tasks.classification.nn.samples import LabelledSlice, as_images
from hilum.tasks.classification.plan import explain_name
from hilum.tasks.classification.shortcut_trials import choose_trial_slices, save_shortcut_trials
from hilum.tasks.classification.slice_index import EXPLANATION_FILE, PROBABILITIES_FILE
from hilum.training.devices import require_device
from hilum.worker.context import Context

LEAST_CONTRAST = 0.5  # of the flattest training slice's


def fuse(context: Context) -> None:
    settings, fold = context.spec.block(Classification), context.step.arguments["fold"]
    device, data = require_device(context.spec.resources.device), FoldData(context)
    data.stage()
    members = [Member(context, name, data, device) for name in settings.final_members]
    choices = []
    for member in members:
        file = context.input(explain_name(member.design.name, fold), EXPLANATION_FILE)
        explanation = Explanation.model_validate_json(file.read_bytes())
        choices.append(_choose_layer(context, member.design.name, explanation))
        if not member.design.fine_tune:  # it has no epochs, so its best probe is its score
            (trained,) = member.bundle.card.members
            trained.validation_score = explanation.layers[explanation.best].probe
    taps = list(zip(members, (choice.layer for choice in choices), strict=True))

    is_frozen = not any(member.design.fine_tune for member in members)
    slices, examples = data.choose_examples(settings.ensemble.samples, is_frozen=is_frozen)
    fitted = fit_head([m.read_features(slices, [layer])[0] for m, layer in taps], examples)
    fitted.weights["least_contrast"][:] = LEAST_CONTRAST * float(_measure_contrasts(slices).min())
    fusion = FoldFusion(
        fold=fold,
        layers=choices,
        penalty=fitted.penalty,
        validation_score=fitted.score,
        pooling=fitted.pooling,
    )
    card = members[0].bundle.card.model_copy(
        update={
            "members": [member.bundle.card.members[0] for member in members],
            "fusions": [fusion],
            "provenance": collect_provenance(),
        }
    )
    weights = [*(member.bundle.weights[0] for member in members), fitted.weights]
    Bundle(card, weights).save(context.output / FILE_NAME)

    probabilities = np.empty((0, len(card.classes)))
    if tested := data.test:  # unless every test scan is refused
        head = KernelHead(fitted.weights, torch.device("cpu"))
        parts = [
            withhold_labels(
                head.compute_logits_from(features).softmax(dim=1),
                head.find_unfamiliar_from(features, _measure_contrasts(part)),
            )
            for part, features in iterate_features(taps, tested)
        ]
        probabilities = torch.cat(parts).numpy()
        layers = [(member.network, layer) for member, layer in taps]
        tried = choose_trial_slices(context, tested, probabilities, fitted.pooling)
        save_shortcut_trials(context, KernelHead(fitted.weights, device), layers, tried, device)
    np.save(context.output / PROBABILITIES_FILE, probabilities)
    context.publish(fusion)


def _measure_contrasts(slices: Sequence[LabelledSlice]) -> Tensor:
    return torch.cat([measure_contrast(as_images(one.pixels()[None], -1)) for one in slices])


def _choose_layer(context: Context, model: str, explanation: Explanation) -> LayerChoice:
    named = context.step.arguments["layers"].get(model)
    return LayerChoice(
        model=model,
        layer=named or explanation.suggested,
        chosen_by="person" if named else "measure",
        measure=explanation.measure,
        suggested=explanation.suggested,
    )
