"""Heat maps: where a layer finds evidence for a class. A map without evidence is empty."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from hilum.tasks.classification.nn.heads import Head
from hilum.tasks.classification.nn.network import ClassifierNetwork

# A peak is drawn in full from this many logits, which a slice would gain if all of it were alike.
FULL_EVIDENCE = 1.0
FINEST_SIDE = 16  # of a map: single positions of an early layer are noise


def compute_layer_heat_maps(
    member: ClassifierNetwork, images: Tensor, labels: Tensor
) -> tuple[Tensor, Tensor]:
    """Return probabilities (n, classes), and each layer's Grad-CAM (n, layers, side, side)."""
    logits, outputs = member.forward_with_layers(
        images.clone().requires_grad_(), list(member.blocks)
    )
    heat = []
    for output, gradient in zip(outputs, _differentiate(logits, labels, outputs), strict=True):
        importance = member.as_map(gradient).sum(dim=(2, 3), keepdim=True)
        evidence = (importance * member.as_map(output.detach())).sum(dim=1)
        heat.append(scale_heat(_resize(evidence, images.shape[-1])))
    return logits.detach().softmax(dim=1), torch.stack(heat, dim=1)


@torch.enable_grad()
def compute_evidence(head: Head, maps: Sequence[Tensor], labels: Tensor, side: int) -> Tensor:
    """Return what each place (n, side, side) adds to a head's logit for each label.

    This is Grad-CAM with the gradient taken place by place (HiResCAM), as its mean over a map
    would miss all that a head reads from a channel's spread. No network is run backwards.
    """
    leaves = [layer.detach().requires_grad_() for layer in maps]
    gradients, total = _differentiate(head.compute_logits(leaves), labels, leaves), []
    for layer, gradient in zip(maps, gradients, strict=True):
        views = (gradient * (layer - layer.mean(dim=(3, 4), keepdim=True))).sum(dim=2)
        evidence = views[:, 0] + views[:, 1:].flip(-1).sum(dim=1)
        evidence = evidence * evidence[0].numel()
        if evidence.shape[-1] > FINEST_SIDE:
            evidence = _resize(evidence, FINEST_SIDE)
        total.append(_resize(evidence, side))
    return torch.stack(total).sum(dim=0)


def scale_heat(evidence: Tensor) -> Tensor:
    """Scale maps (n, side, side) to between 0 and 1. Evidence that is everywhere has no place."""
    local = (evidence - evidence.mean(dim=(1, 2), keepdim=True).relu()).relu()
    return local / local.amax(dim=(1, 2), keepdim=True).clamp(min=FULL_EVIDENCE)


def fade_heat(heat: Tensor, probabilities: Tensor, labels: Tensor) -> Tensor:
    """Fade each slice's map to nothing as its label's probability falls to an even share."""
    even = 1 / probabilities.shape[1]
    lead = (probabilities.gather(1, labels[:, None]) - even) / (1 - even)
    return heat * (2 * lead).clamp(0, 1)[..., None]


def measure_heat_on_lesion(heat: Tensor, lesions: Tensor) -> Tensor:
    """Return the fraction (n, layers) of each map's heat on the lesion; 0 for an empty map."""
    return (heat * lesions[:, None]).sum(dim=(2, 3)) / heat.sum(dim=(2, 3)).clamp(min=1e-12)


def _differentiate(logits: Tensor, labels: Tensor, outputs: Sequence[Tensor]) -> Sequence[Tensor]:
    # What raises every logit alike is evidence for no class.
    lead = logits.gather(1, labels[:, None]).sum() - logits.mean(dim=1).sum()
    return torch.autograd.grad(lead, outputs, materialize_grads=True)


def _resize(maps: Tensor, side: int) -> Tensor:
    resized: Tensor = functional.interpolate(maps[:, None], side, mode="bilinear", antialias=True)
    return resized[:, 0]
