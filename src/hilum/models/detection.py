"""A model file's networks, ready to search scans."""

import torch

from hilum.detection.clustering import weighted_box_clustering
from hilum.detection.inference import detect
from hilum.detection.network import RFCN
from hilum.imaging.geometry import Marks
from hilum.imaging.prepared import PreparedScan
from hilum.models.bundle import Bundle
from hilum.models.cards.detection import DetectionCard
from hilum.training.devices import load_weights, place


def networks_of(bundle: Bundle[DetectionCard], device: torch.device) -> list[RFCN]:
    networks = []
    for member, weights in zip(bundle.card.members, bundle.weights, strict=True):
        network = RFCN(member.detector, bundle.card.preprocessing.spacing_mm, member.anchors_mm)
        load_weights(network, weights)
        networks.append(place(network, device))
    return networks


def find_nodules(networks: list[RFCN], scan: PreparedScan, tile_megavoxels: float) -> Marks:
    return weighted_box_clustering([detect(net, scan, tile_megavoxels).marks for net in networks])
