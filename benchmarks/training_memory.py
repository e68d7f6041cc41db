"""Peak memory of one process of a job, in float32 on the CPU: a step, and a whole scan.

    python -m benchmarks.training_memory jobs/detection-luna16.yaml

It stands in for a card without mixed precision, less CUDA's context and cuDNN's work space.
"""

import resource
import sys
from pathlib import Path

import numpy as np

from hilum.detection.inference import detect
from hilum.detection.losses import DetectionLoss
from hilum.detection.network import TwoStage
from hilum.detection.samples import Patches
from hilum.imaging.geometry import Grid
from hilum.imaging.prepared import PreparedScan, Region
from hilum.spec.loading import load_run
from hilum.training.batches import collate
from hilum.training.devices import place, require_device
from tests.support.scans import labelled_scans


def peak_gb():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


spec = load_run(Path(sys.argv[1])).spec
detector, samples = spec.detection.models[0], spec.training.batch_size // spec.resources.processes
network = TwoStage(detector, spec.detection.preprocessing.spacing_mm, [5, 9, 18])
patches = Patches(labelled_scans(1), {}, spec.detection.sampling, seed=0)
batch, before_gb = collate([patches[n] for n in range(samples)]), peak_gb()
sum(DetectionLoss(place(network, require_device("cpu")), detector)(batch).values()).backward()
print(
    f"{samples} patches of {spec.detection.sampling.patch_voxels}: {peak_gb() - before_gb:.1f} GB"
)

spacing_mm = np.array(spec.detection.preprocessing.spacing_mm)
grid = Grid.covering(np.zeros(3), np.array([330.0, 240, 330]), spacing_mm)  # large lungs
scan = PreparedScan(np.zeros(grid.shape, np.int16), grid, Region(np.ones(grid.shape, bool), grid))
detect(network, scan, spec.resources.tile_megavoxels)
print(f"with a scan of {grid.shape.tolist()}: {peak_gb() - before_gb:.1f} GB")
