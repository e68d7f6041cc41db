"""Where the scans are, and how patients are split."""

import re
from collections.abc import Callable
from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeInt, model_validator

from hilum.spec.base import Name, Recipe
from hilum.spec.query import NAMED_SERVER, PRIVATE_KEYWORDS, Query, parse_server_name
from hilum.spec.series import SeriesSelection

MOST_FOLDS = 100
MOST_FURTHER_SOURCES = 32
SERVER_RULE = (
    "to read a server, set source to dicomweb://NAME, give a query, and have no moreSources"
)
PRIVACY_RULE = f"a spec is stored, so its query cannot match {' or '.join(PRIVATE_KEYWORDS)}"

Coordinates = Literal["lps", "ras", "voxels", "voxels-zyx"]
BoxMode = Literal["cccwhd", "xyzwhd", "xyzxyz", "xxyyzz"]


class Source(Recipe):
    source: str = Field(min_length=1)
    """A folder or `s3://bucket/prefix` that holds the scans and their tables. A prediction run may also read `dicomweb://NAME`, a [PACS](pacs.md)."""
    annotations: str | None = None
    """Path of the nodule table within the source. If unset, Hilum looks for `annotations.csv`, `.tsv` or `.xlsx`."""
    excluded: str | None = None
    """Path of the table of excluded findings. If unset, `annotations_excluded.csv` is used if it exists."""
    scan_list: str | None = None
    """Path of the list of scans. If unset, `seriesuids.csv` or `scans.csv` is used if it exists."""
    table: str | None = None
    """Path of the table of images, for classification and segmentation. If unset, Hilum looks for one."""
    each_image_is_a_patient: bool = False
    """Confirms that scans are of different patients wherever no table, header, folder or file name says otherwise."""
    subsets: list[NonNegativeInt] = []
    """Use only these `subsetN` folders, as when a part of LUNA16 is downloaded. Empty uses all."""
    series: SeriesSelection | None = None
    """Which DICOM series to use. The others are listed, and do not fail the run. Unset uses all."""
    label_formats: list[str] = []
    """Read only these formats of labels, such as `dicom-seg`. Empty takes the annotations table, or else all formats that are found."""
    structures: list[Annotated[str, Field(coerce_numbers_to_str=True)]] = []
    """Names or mask values of the structures that are lesions. `*` stands for any text. Empty goes by names such as nodule, tumour or GTV."""
    accept_predictions: bool = False
    """Read the SEG and SR files that Hilum wrote as labels too. Set it only if a reader has checked them."""
    min_readers: int = Field(default=1, ge=1)
    """A lesion that fewer readers outlined is an excluded finding. LUNA16 asks for 3."""
    unlabelled_scans: Literal["unread", "clear"] = "unread"
    """What a scan is that no label file and no list of scans names. `unread` leaves it out. With an annotations table it is always clear."""
    point_diameter_mm: float | None = Field(default=None, gt=0, le=500)
    """The size of a lesion that is marked by a point with no size of its own. If unset, such points are refused."""
    coordinates: Coordinates | None = None
    """What the positions in tables and MONAI's boxes are: world millimetres, or voxel indices from 0 in the order column, row, slice (or its reverse). If unset, the headers and the scans' extent decide."""
    reverse_slices: bool = False
    """Voxel indices count the slices from the other end: in an axial DICOM series, from the head."""
    box_mode: BoxMode | None = None
    """The order of a box's six numbers, as MONAI names it: centre and size, corner and size, two corners, or both ends of each axis in turn."""

    ALWAYS_STORED = "source annotations excluded scan_list table each_image_is_a_patient subsets"

    @property
    def is_first(self) -> bool:
        return not isinstance(self, FurtherSource)


class FurtherSource(Source):
    name: Name
    """The source's name in messages. It also prefixes any of its scan ids that an earlier source has taken."""

    ALWAYS_STORED = "name"


class DataSpec(Source):
    more_sources: list[FurtherSource] = Field(default=[], max_length=MOST_FURTHER_SOURCES)
    """Additional sources, each with its own tables. Add new ones at the end of the list."""
    query: Query | None = None
    """Which series to fetch, if `source` is a DICOMweb server."""
    allow_refused: bool = False
    """Continue without refused scans instead of stopping. Refused test scans count as missed."""
    caveat: str | None = Field(default=None, max_length=500)
    """A sentence shown beside every score from this data, such as that it is synthetic."""

    ALWAYS_STORED = "more_sources allow_refused caveat"

    @property
    def source_uris(self) -> list[str]:
        return [self.source, *(further.source for further in self.more_sources)]

    @property
    def server(self) -> str | None:
        """The name of the DICOMweb server that is the source, if it is one."""
        return parse_server_name(self.source)

    def located(self, locate: Callable[[str], str]) -> Self:
        """Return a copy with `locate` applied to the URI of every folder and bucket."""
        if self.server:
            return self
        more = [one.model_copy(update={"source": locate(one.source)}) for one in self.more_sources]
        return self.model_copy(update={"source": locate(self.source), "more_sources": more})

    @model_validator(mode="after")
    def _names_differ(self) -> Self:
        if len({further.name for further in self.more_sources}) < len(self.more_sources):
            raise ValueError("give each of moreSources a name of its own")
        return self

    @model_validator(mode="after")
    def _queries_a_server(self) -> Self:
        if self.server is None and self.query is None:
            return self
        if not (self.query and re.fullmatch(NAMED_SERVER, self.source)) or self.more_sources:
            raise ValueError(SERVER_RULE)
        if self.query.match.keys() & PRIVATE_KEYWORDS:
            raise ValueError(PRIVACY_RULE)
        return self


class Split(Recipe):
    """How patients are split into training, validation and test sets. Unless a test set is named, each `subsetN` folder is a fold. With no such folders either, `testShare` is held out."""

    folds: int | None = Field(default=None, ge=2, le=MOST_FOLDS)
    """Number of folds for cross-validation. If the data has subsets, each stays whole in one fold."""
    only_folds: list[NonNegativeInt] = Field(default=[], max_length=MOST_FOLDS)
    """Run only these folds, counted from 0, and mark the score as partial. Empty runs all."""
    test_subsets: list[NonNegativeInt] = []
    """Hold out these subsets as the one test set."""
    test_patients: list[str] = []
    """Hold out these patients as the one test set."""
    test_share: float = Field(default=0.2, gt=0, lt=1)
    """Fraction of patients held out as the test set, if no other setting defines one."""
    validation_subsets: list[NonNegativeInt] = []
    """Use these subsets as the validation set. Needs a single test set, not cross-validation."""
    validation_patients: list[str] = []
    """Use these patients as the validation set. Needs a single test set, not cross-validation."""
    validation_share: float = Field(default=0.15, gt=0, lt=1)
    """Fraction of a fold's non-test patients used for validation, in whole subsets if there are any."""
    seed: int = 0
    """Random seed of the hash that assigns each patient to a set."""

    ALWAYS_STORED = (
        "folds only_folds test_subsets test_patients test_share validation_subsets "
        "validation_patients validation_share seed"
    )

    @model_validator(mode="after")
    def _folds_or_named_sets(self) -> Self:
        if self.folds and (self.names_test or self.names_validation):
            raise ValueError("set either folds, or named test and validation sets, not both")
        if self.only_folds and (self.names_test or self.names_validation):
            raise ValueError("onlyFolds needs folds, and named test or validation sets make none")
        return self

    @property
    def names_test(self) -> bool:
        return bool(self.test_subsets or self.test_patients)

    @property
    def names_validation(self) -> bool:
        return bool(self.validation_subsets or self.validation_patients)
