"""The features step: run a frozen member once over all slices, for every fold to use."""

import numpy as np
import torch
from numpy.lib.format import open_memmap
from safetensors.numpy import save_file

from hilum.spec.classification import RANDOM, Classification
from hilum.tasks.classification.members import WEIGHTS_FILE, locate_scans
from hilum.tasks.classification.nn.heads import pool_layers
from hilum.tasks.classification.nn.network import ClassifierNetwork
from hilum.tasks.classification.nn.samples import BATCH_SIZE, as_images
from hilum.tasks.classification.slices import PreparedSlices
from hilum.tasks.classification.training import fetch_weights
from hilum.telemetry import log_progress
from hilum.training.devices import move_to_device, require_device
from hilum.worker.channels import count_channels
from hilum.worker.context import Context
from hilum.worker.scans import PreparedScans


def features(context: Context) -> None:
    settings, device = (
        context.spec.block(Classification),
        require_device(context.spec.resources.device),
    )
    design, channels = settings.model(context.step.arguments["model"]), count_channels(context)
    weights = None if design.weights == RANDOM else fetch_weights(context, design)
    torch.manual_seed(design.seed)
    network = ClassifierNetwork(design.backbone, channels, len(context.manifest.classes), weights)
    side = settings.preprocessing.size_pixels
    widths = network.eval().measure_layers(torch.zeros(1, channels, side, side))
    arrays = {name: value.numpy().copy() for name, value in network.state_dict().items()}
    save_file(arrays, context.output / WEIGHTS_FILE)
    network = move_to_device(network, device)

    starts = locate_scans(context)
    count = sum(len(context.records[scan].slices) for scan in starts)
    files = [
        open_memmap(context.output / f"{layer}.npy", "w+", np.float32, (count, 2 * width))
        for layer, width in widths.items()
    ]
    for done, (scan, start) in enumerate(starts.items(), 1):
        with PreparedScans(context).fetch_temporarily(scan) as folder:
            pixels = np.array(PreparedSlices.open(folder).pixels)
        for first in range(0, len(pixels), BATCH_SIZE):
            images = as_images(pixels[first : first + BATCH_SIZE], channels).to(device)
            maps = network.read_layers(images, list(widths), settings.augmentation.mirror)
            for file, layer in zip(files, maps, strict=True):
                file[start + first :][: len(images)] = pool_layers([layer]).cpu().numpy()
        log_progress("reading features", done, len(starts))
    for file in files:
        file.flush()
    context.publish()
