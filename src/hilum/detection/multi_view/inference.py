"""Scoring a scan's candidates anew."""

from dataclasses import replace

import torch

from hilum.detection.multi_view.networks import MultiView
from hilum.detection.multi_view.samples import upright_planes
from hilum.imaging.geometry import Marks
from hilum.imaging.prepared import PreparedScan


@torch.inference_mode()
def rescore(network: MultiView, scan: PreparedScan, candidates: Marks) -> Marks:
    if not len(candidates):
        return candidates
    planes = upright_planes(scan, candidates.rows(), network.pixels)
    logits = network.eval()(planes.to(next(network.parameters()).device))
    return replace(candidates, probabilities=logits.double().sigmoid().cpu().numpy())
