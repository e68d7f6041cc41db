"""Which groups the scans fall into, and that no column's private cells reach the store."""

import numpy as np
import pytest

from hilum.datasets.bands import band_thickness, sort_groups
from hilum.datasets.groups import assign_groups
from hilum.datasets.manifest import Case, Manifest
from hilum.formats.tables import write_table
from hilum.imaging.slice_numbers import SliceNumbers
from hilum.runs.planner import index_step
from hilum.spec.loading import load_run
from hilum.steps.index import build_index
from hilum.steps.run_index import METADATA
from hilum.store import open_store
from tests.support.commands import TINY_RUN
from tests.support.exports import annotate, body
from tests.support.studies import write_study

COUNT = 30
SURNAMES = [f"Quill{a}{b}" for a in "abcdef" for b in "vwxyz"]


def grouped(title, cells, scans_each=1):
    """The group of each patient, or None if the column is left out."""
    cases = {
        f"s{n}-{k}": Case(id=f"s{n}-{k}", patient=f"p{n}", cells={title: str(cell)} if cell else {})
        for n, cell in enumerate(cells)
        for k in range(scans_each)
    }
    notes = assign_groups(Manifest(source="here", cases=cases))
    groups = [case.groups.get(title) for case in cases.values()][::scans_each]
    assert (title in "".join(notes)) == (not any(groups))
    return groups if any(groups) else None


@pytest.mark.parametrize(
    ("title", "cells"),
    [
        *((title, ["Kim", "Lee"] * 15) for title in ("Name", "PatientLastName", "Nachname", "nom")),
        *((title, ["1957", "1960"] * 15) for title in ("Birth year", "YOB", "Geburtsjahr")),
        ("who", SURNAMES),
        ("site", SURNAMES),
        ("who", ["Kim^Min", "Lee^Su"] * 15),
        *(
            ("when", [date] * COUNT)
            for date in ("1957-03-12", "12.03.1957", "3/12/57", "19570312", "12 Mar 1957")
        ),
        ("when", range(20_891, 20_891 + 300 * COUNT, 300)),  # dates, as a spreadsheet counts them
        ("Fall", range(4_100_200, 4_100_900, 7)),
        ("Exam no.", range(100, 900, 7)),
        ("n", range(1, COUNT)),
        ("ZIP", [10115, 80331] * 15),
        ("seen", [f"Called Ms {name} at home" for name in SURNAMES]),
    ],
)
@pytest.mark.parametrize("scans_each", [1, 6])
def test_a_column_that_may_identify_a_patient_is_left_out(title, cells, scans_each):
    assert grouped(title, cells, scans_each) is None


def test_a_value_of_few_patients_is_pooled():
    sites = grouped("Site name", ["North", "north", "North", "South", "South", "Ms Quill", ""])
    assert sites == [*["North"] * 3, "South", "South", "rare values", "not given"]
    assert grouped("smoker", ["yes"] * 20 + ["ask Ms Quill"] * 4)[-1] == "rare values"


def test_numbers_are_banded_unless_they_are_codes():
    ages = grouped("Age (years)", ["39", "063Y", "59,5", "90+", "006M", "old"])
    bands = ["18 to under 40", "60 to under 70", "50 to under 60", "80 and over", "under 18"]
    assert ages == [*bands, "not given"]
    months = range(6, 96, 3)
    assert grouped("Age at scan (months)", months) == grouped("months", months) is not None
    assert grouped("age band", ["60-69", "70 bis 79"] * 2) == ["60-69", "70 bis 79"] * 2
    assert sort_groups(grouped("body mass index", np.linspace(18, 38.3, COUNT))) == [
        *("under 23", "23 to under 28", "28 to under 33", "33 and over")
    ]
    assert grouped("stage", ["1", "2.0", "2", "01"] * 3)[:4] == ["1", "2", "2", "1"]
    assert len(set(grouped("site", [*range(101, 116)] * 2))) == 15
    assert grouped("Sex", ["M", "male", "f", "F"]) == ["male", "male", "female", "female"]


@pytest.mark.parametrize("form", ["{:,.1f}", "{:.4e}", "{:_.1f}", "{:_.0f}"])
@pytest.mark.parametrize("marks", [{"_": " "}, {",": ".", ".": ",", "_": "'"}])
def test_a_number_is_read_however_it_is_written(form, marks):
    doses = range(700, 3000, 110)
    written = [form.format(dose).translate(str.maketrans(marks)) for dose in doses]
    assert grouped("dose", written) == grouped("dose", doses) is not None


@pytest.mark.parametrize("mark", ",.")
def test_a_mark_that_may_separate_thousands_is_not_guessed(mark):
    assert grouped("dose", [f"{n:_}".replace("_", mark) for n in range(700, 3000, 110)]) is None
    assert grouped("pitch", [f"0{mark}625", f"1{mark}250"] * 5)[:2] == ["0.625", "1.25"]


def test_groups_are_listed_in_their_natural_order():
    bands = [band_thickness(mm) for mm in (0.625, 1.25, 2.5, 5)]
    assert band_thickness(1.0000001) == bands[0]
    for names in (bands, ["Site-2", "site-10", "rare values", "not given"]):
        assert sort_groups(names[::-1]) == names


@pytest.mark.parametrize("numbers", [range(40, 0, -1), np.random.default_rng(0).permutation(40)])
def test_packed_slice_numbers_are_found_again(numbers):
    depths_mm = np.r_[np.arange(20) * 1.25, 30 + np.arange(20) * 2.5]
    whole = SliceNumbers(np.array([0, 0, 1.0]), depths_mm, [*numbers])
    again = whole.pack().unpack()
    assert (again.numbers, again.depths_mm) == (whole.numbers, pytest.approx(depths_mm))
    assert len(whole.pack().corners) == 4 or not isinstance(numbers, range)


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    """Twelve patients of two families, and their series' ids."""
    folder, series = tmp_path_factory.mktemp("export"), []
    for n in range(12):
        tags = {
            "PatientName": f"{SURNAMES[n % 2]}^{'ABCDEFGHIJKL'[n]}",
            "Manufacturer": ("SIEMENS", "Siemens", "SIEMENS", "GE")[n % 4],
            "ConvolutionKernel": "B30f",
        }
        series.append(write_study(folder / f"{n}", body(seed=n), f"P{n}", **tags))
    annotate(folder, [[scan, 20, 20, 6, 5] for scan in series])
    return folder, series


def index_with(export, **columns):
    folder, series = export
    rows = zip(series, *columns.values(), strict=True)
    (folder / "scans.csv").write_text(write_table(["seriesuid", *columns], rows))
    run = load_run(TINY_RUN, ["split={testPatients: [P0], validationPatients: [P1]}"], str(folder))
    return build_index(run, index_step("id"), open_store(str(folder / "no-store")))


def test_an_index_holds_groups_and_nothing_private(export):
    index = index_with(
        export,
        Site=["North", "South"] * 6,
        Age=[67] * 12,
        family=SURNAMES[:2] * 6,  # shared by enough patients, but their headers give it away
        DOB=["12.03.1957"] * 12,
        MRN=[f"P{n}" for n in range(12)],
    )
    assert index.manifest.cases[export[1][1]].groups == {
        "manufacturer": "SIEMENS",
        "kernel": "B30f",
        "slice thickness": "over 1.5 to 3 mm",
        "Site": "South",
        "Age": "60 to under 70",
    }
    assert "left out of the report" in index.manifest.notes[-1]
    assert index.manifest.notes[-1].endswith(": family, DOB.")
    stored = index.manifest.model_dump_json() + index.summary.model_dump_json()
    stored += "".join(METADATA.dump_json(own).decode() for own in index.metadata.values())
    assert [text for text in ("quill", "12.03.1957", '"67"') if text in stored.lower()] == []


def test_a_changed_column_repeats_only_the_report(export):
    def keys(**columns):
        return {step.key: step.kind for step in index_with(export, **columns).summary.steps}

    before = keys(site=["a", "b"] * 6)
    for changed in ({}, {"site": ["a"] * 6 + ["b"] * 6}, {"centre": ["a", "b"] * 6}):
        assert [kind for key, kind in keys(**changed).items() if key not in before] == ["evaluate"]
    assert keys(site=["a", "b "] * 6) == before


def test_a_table_of_images_gives_groups_too(tmp_path):
    rows = [[f"{n}.png", "ab"[n % 2], f"p{n}", "xy"[n // 10]] for n in range(20)]
    for name, *_ in rows:
        (tmp_path / name).write_text(name)
    (tmp_path / "labels.csv").write_text(write_table(["image", "label", "patient", "site"], rows))
    run = load_run(TINY_RUN, ["detection=null", "classification={}", "split={}"], str(tmp_path))
    index = build_index(run, index_step("id"), open_store(str(tmp_path / "no-store")))
    assert index.manifest.cases["12.png"].groups == {"site": "y"}
