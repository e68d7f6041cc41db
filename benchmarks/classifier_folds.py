"""Cross-validates a classification job over patients, once for each seed of the split.

    python -m benchmarks.classifier_folds SOURCE [--seeds 1 2 3] [--set SETTING=VALUE]

Each seed is an ordinary run with five folds. A slice's score is its mean over the seeds, and the
paired intervals resample patients.
"""

import argparse
from collections import defaultdict
from statistics import fmean

import hilum
from hilum.api import open_chosen_store
from hilum.evaluation.comparison_reader import ComparisonReader
from hilum.scoring.paired import compare_means
from hilum.scoring.wording import format_interval
from hilum.tasks.classification.plan import PLAN

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("source")
parser.add_argument("--job", default="jobs/classification-cpu.yaml")
parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
parser.add_argument("--store")
parser.add_argument("--set", action="append", default=[], metavar="SETTING=VALUE")
options = parser.parse_args()

scores, patients = defaultdict(lambda: defaultdict(list)), {}
for seed in options.seeds:
    name = f"folds-seed{seed}"
    changes = [f"metadata.name={name}", "split.folds=5", f"split.seed={seed}", *options.set]
    metrics = hilum.run(
        options.job, source=options.source, store=options.store, changes=changes
    ).metrics
    each = ", ".join(f"{model} {own['accuracy']:.3f}" for model, own in metrics["models"].items())
    print(f"seed {seed}: {each}")
    print(
        f"  by patient {metrics['by_patient']['accuracy']:.3f}, "
        f"calibration error {metrics['calibration_error']:.3f}, "
        f"{metrics['unfamiliar']} of {metrics['count']} unfamiliar",
        flush=True,
    )
    reader = ComparisonReader(open_chosen_store(options.store), None, None, None, False, False)
    for model in metrics["models"]:
        (evaluated,) = reader.read(f"{name}:{model}")
        for scan in evaluated.scans.values():
            for item, score in scan.scores.items():
                scores[model][item].append(score)
                patients[item] = scan.patient

means = {model: {item: fmean(each) for item, each in own.items()} for model, own in scores.items()}
fused = means.pop("ensemble")
for model, own in means.items():
    gain = compare_means(PLAN.METRIC, own, fused, patients)
    interval = format_interval(gain.interval, sign="+")
    print(f"{model:>10} {gain.a:.3f}, the ensemble's gain {gain.difference:+.3f} ({interval})")
alone = compare_means(PLAN.METRIC, dict.fromkeys(fused, 0), fused, patients)
print(f"{'ensemble':>10} {alone.b:.3f} ({format_interval(alone.interval)})")
