"""Where the scans are, and how patients are split."""

from typing import Self

from pydantic import Field, NonNegativeInt, model_validator

from hilum.spec.base import Block

MOST_FOLDS = 100


class Data(Block):
    source: str = Field(min_length=1)
    """A folder or `s3://bucket/prefix` that holds the scans and their tables."""
    annotations: str | None = None
    """Path of the nodule table within the source. Unset finds `annotations.csv`, `.tsv` or `.xlsx`."""
    excluded: str | None = None
    """Path of the table of excluded findings. Unset finds `annotations_excluded.csv`, if any."""
    scan_list: str | None = None
    """Path of the list of scans. Unset finds `seriesuids.csv` or `scans.csv`, if any."""
    table: str | None = None
    """Path of the table of images, for tasks other than detection. Unset finds it, if any."""
    each_image_is_a_patient: bool = False
    """Confirms that no two images are of one patient, where the layout does not name patients."""
    subsets: list[NonNegativeInt] = []
    """Use only these `subsetN` folders, as when a part of LUNA16 is downloaded. Empty uses all."""
    allow_refused: bool = False
    """Go on without refused scans. Those among the test scans count as scans with no marks."""
    caveat: str | None = Field(default=None, max_length=500)
    """A sentence shown beside every score from this data, such as that it is synthetic."""


class Split(Block):
    """With no test set named, each `subsetN` folder is a fold; without those, `testShare` holds."""

    folds: int | None = Field(default=None, ge=2, le=MOST_FOLDS)
    """Cross-validate over this many folds, dealing out whole subsets if there are any."""
    test_subsets: list[NonNegativeInt] = []
    """Hold out these subsets as the one test set."""
    test_patients: list[str] = []
    """Hold out these patients as the one test set."""
    test_share: float = Field(default=0.2, gt=0, lt=1)
    """Share of patients that is held out where nothing else sets the test set."""
    validation_subsets: list[NonNegativeInt] = []
    """Validate on these subsets. Needs one test set."""
    validation_patients: list[str] = []
    """Validate on these patients. Needs one test set."""
    validation_share: float = Field(default=0.15, gt=0, lt=1)
    """Share of a fold's other patients that validate, in whole subsets if there are any."""
    seed: int = 0
    """Seeds the hash that places each patient."""

    @model_validator(mode="after")
    def _folds_or_named_sets(self) -> Self:
        if self.folds and (self.names_test or self.names_validation):
            raise ValueError("set either folds, or named test and validation sets, not both")
        return self

    @property
    def names_test(self) -> bool:
        return bool(self.test_subsets or self.test_patients)

    @property
    def names_validation(self) -> bool:
        return bool(self.validation_subsets or self.validation_patients)
