"""The list of a source's scans, with their labels: what every later step works from."""

from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

from hilum.imaging.coverage import Coverage
from hilum.imaging.drawn_mask import DrawnMask, MaskInput, MaskRecipe
from hilum.imaging.geometry import Findings, Spheres
from hilum.imaging.privacy import redact_path
from hilum.imaging.series_traits import SeriesTraits
from hilum.imaging.slice_numbers import PackedSliceNumbers

Part = Literal["training", "validation", "test"]


class Case(BaseModel):
    id: str
    patient: str
    aliases: list[str] = []  # the patient's other names, such as that of their folder
    split_key: str = ""  # hashed in place of `patient`, so that a second scan keeps their set
    study: str = ""  # of a DICOM series. It stands in for a blank PatientID until more is known
    # A digest of a DICOM series' patient name and birth date, known only while indexing.
    person: str = Field(default="", exclude=True, repr=False)
    coverage: Coverage | None = Field(default=None, exclude=True, repr=False)  # likewise
    traits: SeriesTraits | None = Field(default=None, exclude=True, repr=False)  # likewise
    # Likewise: the further cells of its table row, which may identify the patient.
    cells: dict[str, str] = Field(default={}, exclude=True, repr=False)
    groups: dict[str, str] = {}  # such as its site, kernel or age band, by the column's title
    source: str = ""  # its name in data.moreSources; empty for data.source
    subset: int | None = None
    files: list[str] = []  # keys in the source; none if the scan is listed but missing
    stamps: list[str] = []  # of the files, to notice one being replaced during a run
    fingerprint: str = ""
    etag_fingerprint: str = ""  # in a bucket. Model files of format 1 know contents by it
    nodules: list[list[float]] = []  # x, y, z and diameter
    excluded: list[list[float]] = []
    rejected: list[list[float]] = []  # marks that a reader found to be false
    label: str | None = None  # its class
    lesion_slices: list[str] = []  # the names of its pictures that the source lists as showing one
    mask: str | None = None  # the one of `files` that is its lesion mask or reference mask
    mask_recipe: MaskRecipe | None = None  # where `mask` and all files after it are SEG or RTSTRUCT
    part: Part | None = None  # the set that its folder or table row gives
    is_named: bool = False  # whether any table names it
    refusal: str | None = None
    private_words: list[str] = []  # words of a patient's name that occur in its paths

    def image_and_mask(self, paths: list[Path]) -> tuple[list[Path], MaskInput | None]:
        """Split local copies of `files` into the image's and the mask, whose files come last."""
        mask_start = self.files.index(self.mask) if self.mask else len(paths)
        if self.mask_recipe:
            return paths[:mask_start], DrawnMask(paths[mask_start:], self.mask_recipe)
        return paths[:mask_start], paths[mask_start] if self.mask else None

    @property
    def is_anonymous(self) -> bool:
        return bool(self.study) and self.patient in ("", self.study)

    @property
    def image_fingerprint(self) -> str:
        return self.fingerprint.partition("/")[0]

    @property
    def findings(self) -> Findings:
        return Findings(Spheres.from_rows(self.nodules), Spheres.from_rows(self.excluded))

    @property
    def title(self) -> str:
        """The scan's name in messages, by which a user can find it."""
        path = redact_path(self.files[0], self.private_words) if self.files else self.id
        title = path if self.id in path or path in self.id else f"{self.id} (the series of {path})"
        return f"{title} in {self.source}" if self.source else title


class Fold(BaseModel):
    """The scan ids of each set. Refused scans are kept, as a test scan must stay in the score."""

    name: str
    training: list[str]
    validation: list[str]
    test: list[str]


class Manifest(BaseModel):
    format_version: int = 1
    source: str
    more_sources: dict[str, str] = {}  # URIs, by name
    cases: dict[str, Case]  # source by source
    folds: list[Fold] = []  # those that are run
    folds_left_out: int = 0
    notes: list[str] = []

    @property
    def partial(self) -> str | None:
        """A phrase such as "1 of 10 folds", or None if all folds are run."""
        count = len(self.folds)
        return f"{count} of {count + self.folds_left_out} folds" if self.folds_left_out else None

    @property
    def classes(self) -> list[str]:
        return sorted({case.label for case in self.cases.values() if case.label})

    def get_source_uri(self, case: Case) -> str:
        """Return the URI of the source that holds the case's files."""
        return self.more_sources[case.source] if case.source else self.source

    def fold(self, name: str) -> Fold:
        return next(fold for fold in self.folds if fold.name == name)


class ScanRecord(BaseModel):
    """What reading a scan's voxels showed."""

    refusal: str | None = None
    notes: list[str] = []
    size: list[int] = []
    spacing_mm: list[float] = []
    bounds_mm: list[list[float]] = []  # the lowest and the highest corner
    thickness_mm: float = 0  # of a series' slices, or their widest gap if that is more
    lungs_ml: float | None = None  # None unless it is a CT volume
    lungs_cut_off: list[str] = []  # any of top, bottom and side
    slice_numbers: PackedSliceNumbers | None = None  # in detection
    unsearched: list[int] = []  # the places in `Case.nodules` of those outside the search region
    channels: int = 1
    slices: dict[str, str] = {}  # a digest of each one's pixels, by its name
    key: str = ""  # of the prepared voxels in the store
    pack: str = ""  # the result that holds them among others, if they have none of their own


class PredictionRecord(ScanRecord):
    """A model's prediction for one scan, with the fields that its task saves.

    Its `key` is that of the prediction's own result.
    """

    model_config = ConfigDict(extra="allow")

    result: str = ""  # in a few words

    @property
    def saved(self) -> dict[str, Any]:
        return self.model_extra or {}


RECORDS_FILE = "scans.json"
PREDICTION_RECORDS = TypeAdapter(dict[str, PredictionRecord])
RECORDS = TypeAdapter(dict[str, ScanRecord])
