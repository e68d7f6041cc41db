"""What findings add to the time of a prediction, and how many of them are false.

python -m benchmarks.findings MODEL SCANS...

Each of SCANS is a folder of DICOM series, with LUNA16's two tables.
"""

import argparse
import time
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import SimpleITK as sitk
import torch

import hilum
from hilum.formats.findings import read_excluded, read_marks, read_nodules
from hilum.imaging.geometry import Findings, Marks, Spheres
from hilum.inference.writing import OutputWriter
from hilum.models.card import SEEN
from hilum.scoring.matching import MISSED, match_marks
from hilum.tasks.detection.outputs import DetectionOutputs

ADDED = {
    "outlines and pictures": (DetectionOutputs, "measure"),
    "loading the writers": (OutputWriter, "__init__"),
    "markups, picture files and DICOM": (OutputWriter, "write"),
    "the page and its tables": (OutputWriter, "build_overview"),
}


def time_parts(spent_s):
    """Return patches that add up each part's CPU time."""

    def timed(part, function):
        def run(*arguments, **options):
            start = time.thread_time()
            try:
                return function(*arguments, **options)
            finally:
                spent_s[part] += time.thread_time() - start

        return run

    return [patch.object(c, name, timed(p, getattr(c, name))) for p, (c, name) in ADDED.items()]


def count_findings(folders, out, scans):
    """Yield, for each scan, whether the model has seen it, and its hits, nodules and false ones."""
    found = read_marks("findings", (out / "findings.csv").read_bytes(), with_sizes=True)
    nodules, excluded, nothing = {}, {}, Spheres.from_rows([])
    for folder in folders:
        nodules |= read_nodules("nodules", (folder / "annotations.csv").read_bytes())
        excluded |= read_excluded("excluded", (folder / "annotations_excluded.csv").read_bytes())
    for scan in scans:
        labels = Findings(nodules.get(scan.id, nothing), excluded.get(scan.id, nothing))
        outcome = match_marks(found.get(scan.id, Marks.from_rows([])), labels)
        hits = (outcome.nodule_scores > MISSED).sum()
        counts = (
            hits,
            len(labels.nodules),
            len(outcome.false_positives),
            outcome.ignored_on_excluded,
        )
        yield SEEN in scan.notes, counts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("scans", type=Path, nargs="+")
    given = parser.parse_args()
    torch.set_num_threads(1)
    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(1)
    model, spent_s = hilum.load_model(given.model), Counter()
    for one in time_parts(spent_s):
        one.start()
    with TemporaryDirectory() as out:
        start = time.process_time()
        done = model.predict_to_folder(given.scans, out, writers=["dicom"])
        base_s = time.process_time() - start - spent_s.total()
        counted = list(count_findings(given.scans, Path(out), done.scans))

    print(f"Reading and searching: {base_s / len(done.scans):.2f} CPU-seconds a scan")
    for part, seconds in (*spent_s.items(), ("all of these", spent_s.total())):
        print(f"  {part}: +{seconds / base_s:.1%}")
    for is_seen, title in ((False, "new to the model"), (True, "seen in training or validation")):
        if own := [counts for seen, counts in counted if seen == is_seen]:
            hits, nodules, false, ignored = np.sum(own, axis=0)
            print(
                f"{len(own)} scans {title}: {hits} of {nodules} nodules found, {false} false "
                f"findings, and {ignored} on excluded findings"
            )


if __name__ == "__main__":
    main()
