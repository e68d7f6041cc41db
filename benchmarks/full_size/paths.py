"""The paths whose cost could outgrow the data. Each yields what it did, and what that cost."""

from benchmarks.full_size import inputs, work
from hilum.spec.loading import load_run
from hilum.store import open_store
from tests.released.measuring import spec_file
from tests.support.commands import ROOT
from tests.support.slices import SLICE_SETTINGS, write_slice_table

SLICE_PIXELS = 128


def slices(bench, folder, scale):
    rows, meter = 4000 * scale, bench.meter
    source = write_slice_table(folder / "source", range(rows), SLICE_PIXELS, per_patient=100)
    store = open_store(f"{meter.bucket}/{folder.name}")
    size = f"classification.preprocessing.sizePixels={SLICE_PIXELS}"
    changes = [*SLICE_SETTINGS, size, "resources.preprocessShards=8"]

    def prepare():
        run = load_run(spec_file("classification"), changes, str(source))
        costs, uri = meter.run_steps(run, store, until="train")
        return costs["index"] + costs["preprocess"], uri

    cost, uri = prepare()
    yield f"index and prepare {rows:,} rows into a bucket", cost
    yield "fetch them for a training", meter.call(work.stage_scans, uri)
    write_slice_table(source, range(rows + rows // 40), SLICE_PIXELS, per_patient=100)
    yield f"index and prepare again, with {rows // 40:,} more", prepare()[0]


def model(bench, folder, scale):
    rows, file = 160_000 * scale, folder / "model.safetensors"
    cost = bench.meter.call(work.save_ensemble, str(bench.tiny["segmentation"]), rows, str(file))
    megabytes = file.stat().st_size / 1e6
    yield f"hash {rows:,} rows for 3 members and 5 folds, save ({megabytes:.0f} MB) and load", cost


def dicom(bench, folder, scale):
    meter, place = bench.meter, f"{bench.meter.bucket}/{folder.name}"
    source = inputs.write_series(folder / "source", count := 4 * scale)
    files = len(list(source.rglob("*.dcm")))
    meter.hilum("import", source, f"{place}/source")
    changes = [f"prediction.model={bench.tiny['detection']}"]
    run = load_run(spec_file("prediction"), changes, f"{place}/source")
    costs, _ = meter.run_steps(run, open_store(f"{place}/store"), until="predict")
    yield f"index {count} DICOM series in a bucket, of {files:,} files", costs["index"]
    yield "prepare them", costs["preprocess"]
    yield (
        "`gc` of that run",
        meter.hilum("gc", "prediction", "--yes", "--grace=0", f"--store={place}/store"),
    )


def names(bench, folder, scale):
    source, model = (
        inputs.write_volumes(folder / "source", 400 * scale),
        bench.tiny["classification"],
    )
    files = sorted(source.iterdir())
    for title, given in (f"{len(files):,} files by name", files), ("their folder", [source]):
        yield (
            f"`predict` on {title}",
            bench.meter.hilum("predict", model, *given, "--out", folder / title),
        )


def series(bench, folder, scale):
    if bench.detector:
        given = bench.series[:scale]
        arguments = "predict", bench.detector, *given, "--threshold=0.5", "--out", folder / "out"
        yield f"`predict` on {len(given)} real DICOM series", bench.meter.hilum(*arguments)


def heat_maps(bench, folder, scale):
    source = write_slice_table(folder / "source", range(32 * scale), SLICE_PIXELS)
    model = bench.classifier or bench.tiny["classification"]
    cost = bench.meter.hilum("predict", model, source, "--heat-maps", "--out", folder / "out")
    yield f"`predict --heat-maps` on {32 * scale} slices", cost


def cached(bench, folder, scale):
    source = inputs.write_scans(folder / "source", (count := 4 * scale) + 1)
    changes = (
        f"prediction.model={bench.tiny['detection']}",
        "prediction.threshold=0.5",
        "resources.device=cpu",
        "prediction.evaluate=false",
    )
    places = "--source", source, "--store", folder / "store"
    command = "run", ROOT / "jobs/predict.yaml", *places, *(f"--set={one}" for one in changes)
    bench.meter.hilum(*command)
    next(source.rglob("scan-0.mha")).unlink()  # so that every step has to run again
    yield (
        f"a prediction run on {count} scans whose answers are all cached",
        bench.meter.hilum(*command),
    )


def reducer(bench, folder, scale):
    source = inputs.write_scans(folder / "source", count := 10 * scale)
    changes = "training.stepsPerEpoch=20", "split={testSubsets: [0, 1, 2, 3]}", "promotion=null"
    run = load_run(spec_file("detection"), changes, str(source))
    costs, _ = bench.meter.run_steps(run, open_store(str(folder / "store")), until="ensemble")
    for name in (name for name in costs if name.startswith("detect")):
        yield f"the step `{name}` of a run on {count} scans", costs[name]


PATHS = {
    path.__name__: path
    for path in (slices, model, dicom, names, series, heat_maps, cached, reducer)
}
