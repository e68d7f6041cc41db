"""A model file's networks, ready to search scans."""

import torch

from hilum.detection.clustering import weighted_box_clustering
from hilum.detection.inference import Detections, detect_both_ways
from hilum.detection.multi_view.inference import rescore
from hilum.detection.multi_view.networks import MultiView
from hilum.detection.network import TwoStage
from hilum.imaging.geometry import Marks
from hilum.imaging.prepared import PreparedScan
from hilum.models.bundle import Bundle
from hilum.models.cards.detection import DetectionCard
from hilum.training.devices import load_weights, place

Network = TwoStage | MultiView


def networks_of(bundle: Bundle[DetectionCard], device: torch.device) -> list[Network]:
    networks, spacing_mm = [], bundle.card.preprocessing.spacing_mm
    for member, weights in zip(bundle.card.members, bundle.weights, strict=True):
        searcher = TwoStage(member.generator or member.detector, spacing_mm, member.anchors_mm)
        network: Network = MultiView(member.detector, searcher) if member.generator else searcher
        load_weights(network, weights)
        networks.append(place(network, device))
    return networks


def search(network: Network, scan: PreparedScan, tile_megavoxels: float) -> Detections:
    if isinstance(network, TwoStage):
        return detect_both_ways(network, scan, tile_megavoxels)
    proposals = detect_both_ways(network.generator, scan, tile_megavoxels).marks
    candidates = rescore(network, scan, proposals)
    return Detections(proposals, candidates, candidates.best_first())


def find_nodules(networks: list[Network], scan: PreparedScan, tile_megavoxels: float) -> Marks:
    return weighted_box_clustering([search(net, scan, tile_megavoxels).marks for net in networks])
