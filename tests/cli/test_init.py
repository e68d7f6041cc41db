"""`hilum init`, and the cohort that it, `inspect` and `plan` show."""

import csv
import json

import numpy as np
import pytest
import SimpleITK as sitk

from hilum.autoconfig.hardware import Hardware
from hilum.cli import inspect as scans
from hilum.cli.init import init
from hilum.datasets.phantoms import make_phantom
from hilum.errors import RefusalError
from hilum.estimates.preview import Preview
from hilum.runs.planner import index_step
from hilum.runs.specs import load_spec
from hilum.steps.index import build_index
from hilum.store import open_store
from tests.support.commands import ROOT
from tests.support.exports import annotate, body
from tests.support.images import save, write_planted
from tests.support.label_files import write_mask, write_seg, write_series
from tests.support.scans import write_dicom


def initialised(source, gpus=0, **options):
    """The run that init writes beside the source."""
    out = source.parent / "My run.yaml"
    init(str(source), out, gpus=gpus, overwrite=True, **{"cores": 2, "gpu_memory": 8} | options)
    return load_spec(out, None, None)


def indexed_run(run):
    index = build_index(run, index_step(""), open_store(f"{run.spec.data.source}-store"))
    assert index.summary.refusal is None
    return index


def train_keys(run):
    return {step.key for step in indexed_run(run).summary.steps if step.kind == "train"}


def job(name, source, *changes):
    return load_spec(ROOT / "jobs" / f"{name}.yaml", str(source), changes)


def write_scans(folder, count, diameters_mm, spacing_mm=(0.7, 0.7, 1.25), subsets=0):
    """Tiny scans, among which the nodules are dealt."""
    for number in range(count):
        own = folder / f"subset{number % subsets}" if subsets else folder
        own.mkdir(parents=True, exist_ok=True)
        image = body(seed=number)
        image.SetSpacing(spacing_mm)
        sitk.WriteImage(image, own / f"scan{number}.mha")
    annotate(folder, [[f"scan{n % count}", n / 100, 5, 5, d] for n, d in enumerate(diameters_mm)])
    return folder


def usual_diameters(count):
    return np.clip(np.random.default_rng(0).lognormal(2, 0.5, count), 3, 30)


def test_two_cores_get_the_cpu_job(tmp_path):
    source = write_scans(tmp_path / "ct", 10, usual_diameters(780), (0.74, 0.74, 2.5), subsets=10)
    assert train_keys(initialised(source)) == train_keys(job("detection-cpu", source))


def test_two_small_gpus_get_the_luna16_job(tmp_path):
    source = write_scans(tmp_path / "ct", 20, usual_diameters(1186), subsets=10)
    run, expected = initialised(source, gpus=2), job("detection-luna16", source)
    assert train_keys(run) == train_keys(expected)
    assert (run.spec.resources.processes, run.spec.resources.gradient_accumulation) == (2, 1)


@pytest.mark.slow
def test_luna16s_own_nodules_get_the_luna16_job(tmp_path, real_data):
    with (real_data / "luna16" / "annotations.csv").open() as file:
        diameters_mm = [row["diameter_mm"] for row in csv.DictReader(file)]
    source = write_scans(tmp_path / "ct", 888, diameters_mm, subsets=10)
    assert train_keys(initialised(source, gpus=2)) == train_keys(job("detection-luna16", source))


@pytest.mark.parametrize(
    ("gpus", "memory_gb", "processes", "passes"),
    [(1, 8, 1, 2), (1, 24, 1, 1), (3, 8, 2, 1), (2, 4, 2, 4), (8, 80, 8, 1)],
)
def test_a_batch_is_split_to_fit_the_gpus(tmp_path, gpus, memory_gb, processes, passes):
    source = write_scans(tmp_path / "ct", 6, usual_diameters(6))
    resources = initialised(source, gpus, gpu_memory=memory_gb).spec.resources
    assert (resources.processes, resources.gradient_accumulation) == (processes, passes)


def test_a_gpu_that_is_too_small_is_refused():
    with pytest.raises(RefusalError, match="--gpus 0"):
        Hardware.detect(cores=2, gpus=1, gpu_memory_gb=2)


def test_masses_in_thick_slices_get_coarser_voxels_and_a_patch_that_holds_them(tmp_path):
    source = write_scans(tmp_path / "ct", 6, [40, 50, 60, 70, 80, 90], (1, 1, 8))
    settings = initialised(source).spec.detection
    assert settings.preprocessing.spacing_mm == [1.8, 1.8, 4]
    assert min(np.multiply(settings.sampling.patch_voxels, settings.preprocessing.spacing_mm)) > 90


@pytest.mark.parametrize(("patients", "gpus", "folds"), [(3, 0, 1), (6, 2, 1), (30, 2, 5)])
def test_few_patients_get_a_split_that_a_run_accepts(tmp_path, patients, gpus, folds):
    source = write_scans(tmp_path / "ct", patients, usual_diameters(max(patients // 2, 3)))
    assert len(indexed_run(initialised(source, gpus)).manifest.folds) == folds


def test_too_few_patients_are_refused_and_nothing_is_written(tmp_path):
    with pytest.raises(RefusalError, match="no nodule"):
        initialised(write_scans(tmp_path / "ct", 4, [5, 6]))
    assert not list(tmp_path.glob("*.yaml"))


def test_settings_that_are_given_win_and_an_edited_spec_is_kept(tmp_path):
    source = write_scans(tmp_path / "ct #1: a", 6, usual_diameters(6))
    run = initialised(source, changes=["training.batchSize=3", "split.testPatients=[scan2]"])
    assert (run.spec.training.batch_size, run.spec.resources.processes) == (3, 1)
    assert indexed_run(run).manifest.folds[0].test == ["scan2"]
    with pytest.raises(RefusalError, match="--overwrite"):
        init(str(source), tmp_path / "My run.yaml", gpus=0)


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    """Four patients' studies, one of which also has a PET series."""
    folder, rows = tmp_path_factory.mktemp("pacs") / "export", []
    for number, kernel in enumerate(["B30f", "B30f", "B30f", "B70f"]):
        tags = {
            "StudyInstanceUID": f"1.2.{number}",
            "Manufacturer": "ACME",
            "patient": f"P{number}",
        }
        scan = write_dicom(
            folder / f"{number}", body(seed=number), ConvolutionKernel=kernel, **tags
        )
        rows.append([scan, 20, 20, 6, 4 + 3 * number])
    write_dicom(folder / "pet", body(seed=9), Modality="PT", **tags)
    annotate(folder, rows)
    return folder


def test_a_pacs_export_gets_a_spec_that_plan_accepts(export):
    run = initialised(export)
    assert run.spec.data.series.thinnest_axial
    cohort = Preview.of(run, open_store(str(export.parent / "store"))).to_json()["cohort"]
    assert (cohort["patients"], cohort["scans"], cohort["nodules"]) == (4, 4, 4)
    assert (cohort["scanners"], cohort["kernels"]) == ({"ACME": 4}, {"B30f": 3, "B70f": 1})
    assert cohort["slice_spacing_mm"] == {"lowest": 2, "median": 2, "highest": 2}
    assert list(cohort["nodule_sizes"].values()) == [1, 1, 2, 0]


def test_inspect_shows_the_cohort(export, capsys):
    scans.inspect(str(export))
    shown = " ".join(capsys.readouterr().out.split())
    assert "Patients 4 Scans 4 Scanners ACME (4) Kernels B30f (3), B70f (1)" in shown
    assert "Nodules 4, in 4 scans Nodule diameter median 8.5 mm, from 4 to 13" in shown


def test_a_table_of_classes_means_classification_unless_told_otherwise(tmp_path, capsys):
    source = write_planted(tmp_path / "pictures", patients=12)
    run = initialised(source, as_json=True)
    assert json.loads(capsys.readouterr().out)["cohort"]["classes"] == {"clear": 6, "<lesion>": 6}
    assert run.spec.classification.preprocessing.size_pixels == 64
    assert indexed_run(run).summary.steps
    assert initialised(source, task="segmentation").spec.task == "segmentation"


def test_masks_of_pictures_mean_segmentation_with_their_values(tmp_path):
    for number in range(6):
        image = np.random.default_rng(number).integers(0, 255, (80, 80), np.uint8)
        save(tmp_path / "mri" / "images" / f"P{number}" / "1.png", image)
        save(
            tmp_path / "mri" / "masks" / f"P{number}" / "1.png",
            np.tri(80, dtype=np.uint8) * (image // 86),
        )
    run = initialised(tmp_path / "mri")
    settings = run.spec.segmentation
    assert [label.values for label in settings.labels] == [[1], [2]]
    assert (settings.preprocessing.size_pixels, settings.preprocessing.intensities) == (
        96,
        "percentiles",
    )
    assert indexed_run(run).summary.steps


@pytest.fixture(scope="module")
def chest():
    return make_phantom(np.random.default_rng(0))


@pytest.mark.slow
@pytest.mark.parametrize(("place", "task"), [("lung", "detection"), ("wall", "segmentation")])
def test_masks_mean_detection_only_for_lesions_in_the_lungs(tmp_path, chest, place, task):
    image, nodules = chest
    x, y, z = image.TransformPhysicalPointToIndex(nodules.centres_mm[0].tolist())
    x, y, z = (x, y, z) if place == "lung" else (64, 6, 32)
    mask = np.zeros(image.GetSize()[::-1], np.uint8)
    mask[z - 1 : z + 2, y - 2 : y + 3, x - 2 : x + 3] = 1
    for folder in ("imagesTr", "labelsTr"):
        (tmp_path / "ct" / folder).mkdir(parents=True)
    for number in range(3):
        sitk.WriteImage(image + number, tmp_path / "ct" / "imagesTr" / f"case{number}.nii")
        write_mask(tmp_path / "ct" / "labelsTr" / f"case{number}.nii", image, mask)
    assert initialised(tmp_path / "ct").spec.task == task


@pytest.mark.slow
def test_a_seg_of_an_organ_means_segmentation(tmp_path):
    for number in range(3):
        folder, image = tmp_path / "ct" / f"P{number}", body(seed=number)
        mask = (sitk.GetArrayFromImage(image) > -500).astype(np.uint8)
        write_seg(folder / "seg", write_series(folder, image, f"P{number}"), mask, ["Spleen"])
    run = initialised(tmp_path / "ct")
    assert run.spec.segmentation.baselines == []
    assert all(case.mask for case in indexed_run(run).manifest.cases.values())


def test_patients_folders_without_labels_are_not_taken_for_classes(tmp_path):
    for number in range(6):
        write_dicom(tmp_path / "ct" / f"P{number}", body(seed=number), patient=f"P{number}")
    with pytest.raises(RefusalError, match="add the label files"):
        initialised(tmp_path / "ct")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "folder", "changes"),
    [
        ("classification-cpu", "pneumonia", []),
        ("segmentation-cpu", "lungs", ["data.eachImageIsAPatient=true"]),
    ],
)
def test_real_pictures_get_the_cpu_jobs(tmp_path, real_data, name, folder, changes):
    init(str(real_data / folder), tmp_path / "run.yaml", gpus=0, cores=2, changes=changes)
    run = load_spec(tmp_path / "run.yaml", None, None)
    assert run.spec.recipe() == job(name, real_data / folder).spec.recipe()
