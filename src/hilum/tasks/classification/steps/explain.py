"""The explain step: measure and picture a member's layers on validation, then test the member."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import zip_longest

import numpy as np
import torch
from torch import Tensor

from hilum.spec.classification import Classification
from hilum.tasks.classification.explanation import Explanation, LayerMeasures, ShownCase
from hilum.tasks.classification.fold_data import FoldData, keep_lesion_slices
from hilum.tasks.classification.members import Member, iterate_features
from hilum.tasks.classification.nn.fitting import PENALTIES, fit_head
from hilum.tasks.classification.nn.heads import KernelHead
from hilum.tasks.classification.nn.heat_maps import (
    compute_evidence,
    compute_layer_heat_maps,
    measure_heat_on_lesion,
    scale_heat,
)
from hilum.tasks.classification.nn.samples import LabelledSlice, as_images
from hilum.tasks.classification.slice_index import EXPLANATION_FILE, HEAT_FILE, PROBABILITIES_FILE
from hilum.telemetry import log_progress
from hilum.training.devices import require_device
from hilum.worker.context import Context

SHOWN_CASES = 12
MASKED_SLICES = 200


class ProbedMember:
    """A member with a head on each of its layers. A frozen one answers with the best of them."""

    def __init__(self, context: Context, data: FoldData, device: torch.device) -> None:
        self._data, self._device = data, device
        self._samples = context.spec.block(Classification).ensemble.samples
        self._member = member = Member(context, context.step.arguments["model"], data, device)
        self._is_frozen, self._layers = not member.design.fine_tune, list(member.network.blocks)
        slices, examples = data.choose_examples(self._samples // 4, is_frozen=self._is_frozen)
        probes = {}
        for layer, features in zip(
            self._layers, member.read_features(slices, self._layers), strict=True
        ):
            probes[layer] = fit_head([features], examples, PENALTIES[:1])
            log_progress("probing layers", len(probes), len(self._layers))
        self._heads = [KernelHead(probe.weights, device) for probe in probes.values()]
        self.explanation = Explanation(
            layers={layer: LayerMeasures(probe=p.score) for layer, p in probes.items()}, cases=[]
        )
        # Each probed slice's probabilities, from a head that has not seen its patient.
        self._left_out = dict(zip(slices, probes[self.explanation.best].probabilities, strict=True))
        self.validation = [one for one in data.validation if one in self._left_out]

    def compute_heat(self, one: LabelledSlice) -> tuple[float, Tensor]:
        """Return the true class's probability, and each layer's heat (1, layers, side, side)."""
        network, labels = self._member.network, torch.tensor([one.label], device=self._device)
        image = as_images(one.pixels()[None], self._data.channels).to(self._device)
        if not self._is_frozen:
            probabilities, heat = compute_layer_heat_maps(network, image, labels)
            return float(probabilities[0, one.label]), heat.cpu()
        maps = network.read_layers(image, self._layers, self._member.bundle.card.mirror)
        each = [
            scale_heat(compute_evidence(head, [layer], labels, image.shape[-1]))
            for head, layer in zip(self._heads, maps, strict=True)
        ]
        return float(self._left_out[one][one.label]), torch.stack(each, dim=1).cpu()

    @torch.no_grad()
    def predict(self, slices: Sequence[LabelledSlice]) -> Tensor:
        member = self._member
        if self._is_frozen:  # fitted as the fused head is, for a fair comparison with it
            fitting, examples = self._data.choose_examples(self._samples, is_frozen=True)
            layer = self.explanation.best
            fitted = fit_head(member.read_features(fitting, [layer]), examples)
            head = KernelHead(fitted.weights, torch.device("cpu"))
            parts = iterate_features([(member, layer)], slices)
            return torch.cat([head.compute_logits_from(own).softmax(dim=1) for _, own in parts])
        found = []
        for batch in self._data.batches("testing", slices):
            images = batch["images"].to(self._device)
            views = [images, images.flip(-1)] if member.bundle.card.mirror else [images]
            found.append(torch.stack([member.network(v).softmax(dim=1) for v in views]).mean(0))
        return torch.cat(found).cpu()


def explain(context: Context) -> None:
    data, classes = FoldData(context), context.manifest.classes
    data.stage()
    member = ProbedMember(context, data, require_device(context.spec.resources.device))
    explanation, slices = (
        member.explanation,
        order_by_variety(keep_lesion_slices(member.validation)),
    )
    masked = [one for one in slices if (lesion := one.lesion()) is not None and lesion.any()]
    if masked := masked[:MASKED_SLICES]:
        on_lesion, sizes = [], []
        for one in masked:
            mask = torch.tensor(one.lesion())[None]
            on_lesion.append(measure_heat_on_lesion(member.compute_heat(one)[1], mask))
            sizes.append(float(mask.float().mean()))
            log_progress("comparing with masks", len(on_lesion), len(masked))
        explanation.lesion_share = float(np.mean(sizes))
        for layer, share in zip(
            explanation.layers.values(), torch.cat(on_lesion).mean(0), strict=True
        ):
            layer.on_lesion = float(share)

    pictures = {}
    for number, one in enumerate((masked or slices)[:SHOWN_CASES]):
        probability, heat = member.compute_heat(one)
        explanation.cases.append(
            ShownCase(name=one.name, label=classes[one.label], probability=probability)
        )
        pictures[f"pixels{number}"] = one.pixels()
        pictures[f"heat{number}"] = (heat[0] * 255).byte().numpy()
        if (outlined := one.lesion()) is not None:
            pictures[f"lesion{number}"] = outlined.astype(np.uint8)
    np.savez_compressed(context.output / HEAT_FILE, allow_pickle=False, **pictures)
    (context.output / EXPLANATION_FILE).write_text(explanation.model_dump_json(), encoding="utf-8")

    # Every test scan may be refused.
    tested = member.predict(data.test) if data.test else torch.empty(0, len(classes))
    np.save(context.output / PROBABILITIES_FILE, tested)
    context.publish()


def order_by_variety(slices: Sequence[LabelledSlice]) -> list[LabelledSlice]:
    """Order slices so that the first few are of each class in turn, and of different patients."""
    classes: dict[int, dict[str, list[LabelledSlice]]] = defaultdict(lambda: defaultdict(list))
    for number in np.random.default_rng(0).permutation(len(slices)):
        classes[slices[number].label][slices[number].patient].append(slices[number])
    return _interleave([_interleave(list(classes[label].values())) for label in sorted(classes)])


def _interleave(groups: list[list[LabelledSlice]]) -> list[LabelledSlice]:
    return [one for row in zip_longest(*groups) for one in row if one]
