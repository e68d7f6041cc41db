"""Every command that works on data or on runs, in the order in which a user would give them."""

from benchmarks.full_size import inputs
from tests.released.measuring import spec_file
from tests.support.slices import SLICE_SETTINGS, write_slice_table

ONE_DETECTOR = (
    "--set=detection.models=[{name: rfcn, backbone: {layers: [1, 1], channels: 8, growth: 4}}]",
    "--set=detection.ensemble=null",
    "--set=promotion=null",
)
BRIEFLY = "--set=training.stepsPerEpoch=20", "--set=resources.preprocessShards=2"


def on_scans(folder, count, place):
    local, source = inputs.write_scans(folder / "scans", count), f"{place}/source"
    marks, nodules = local.with_suffix(".csv"), local / "annotations.csv"
    reference = (
        "--annotations",
        nodules,
        "--scans",
        local / "seriesuids.csv",
        "--excluded=/dev/null",
    )
    yield "import", local, source
    yield "inspect", source
    yield "labels", source, "--out", folder / "labels"
    yield "froc", marks, *reference
    yield from _train_and_use("detection", "rfcn", folder, place, *ONE_DETECTOR)


def on_slices(folder, count, place):
    local = write_slice_table(
        folder / "slices", range(count), side=32, per_patient=max(count // 400, 4)
    )
    yield "import", local, f"{place}/source"
    changes = (f"--set={change}" for change in SLICE_SETTINGS)
    yield from _train_and_use("classification", "resnet", folder, place, *changes)


def _train_and_use(task, member, folder, place, *changes):
    source, store = f"{place}/source", f"--store={place}/store"
    spec = spec_file(task), "--source", source, store, *BRIEFLY, *changes
    yield "init", source, "--out", folder / "run.yaml", "--gpus=0"
    yield "plan", *spec
    yield "run", *spec
    yield "runs", store
    yield "status", task, "--scans", store
    yield "logs", task, store
    yield "report", task, "--out", folder / "report.html", store
    yield "export", task, folder / "export", store
    yield "compare", task, f"{task}:{member}", store
    yield "names", "set", "best", task, store
    yield "predict", "best", source, "--out", folder / "predictions", store
    yield "gc", "--yes", store
