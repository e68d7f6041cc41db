"""Writing a mask for each input of `hilum predict`. It needs no torch."""

import filecmp
import posixpath
import shutil
from collections import Counter
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from urllib.parse import quote

from hilum.datasets.discovery import local_files
from hilum.datasets.masked_images import is_mask, stem_of
from hilum.datasets.unlabelled_images import Found, cases_at
from hilum.errors import RefusalError
from hilum.imaging.files import scan_suffix
from hilum.imaging.graph_cut import graph_cut_lungs
from hilum.imaging.images import is_image
from hilum.imaging.stack_files import Opened, read_stack, write_mask
from hilum.imaging.stacks import Labels, Masker
from hilum.settings import read_settings
from hilum.steps.predict import Predicted, Prediction, Request
from hilum.steps.segmentation.shades import EMPTY, Shade, shaded, sizes_of
from hilum.telemetry import log, progress


class Masked(Prediction):
    mask: str | None = None
    voxels: dict[str, int] = {}
    volumes_ml: dict[str, float] = {}


def write_graph_cuts(request: Request) -> Predicted:
    shades = [Shade("right lung", 1, 255), Shade("left lung", 2, 192)]
    return write_masks(request, graph_cut_lungs, shades, lambda *_: False, is_ct=True)


def write_masks(
    request: Request,
    masker: Masker,
    shades: list[Shade],
    has_seen: Callable[[str, str], bool],
    *,
    is_ct: bool,
) -> Predicted:
    predictions: list[Prediction] = []
    targets = _targets(request)
    for file, (given, source, case) in targets.items():
        path = posixpath.join(given, case.id)
        prediction = Masked(id=path, title=path)
        predictions.append(prediction)
        try:
            if case.refusal:
                raise RefusalError(case.refusal)
            with local_files(source, case, read_settings().scratch) as paths:
                image = read_stack(case.image_and_mask(paths)[0], is_ct=is_ct)
            labels = masker(image.stack)
            values = shaded(labels, shades, is_picture=image.volume is None)
            _save(file, values, image, request.overwrite)
        except RefusalError as refusal:
            prediction.accepted, prediction.reason = False, str(refusal)
            continue
        prediction.mask = str(file)
        sizes = sizes_of(labels, shades, image.stack.spacing_mm)
        prediction.voxels, prediction.volumes_ml, prediction.result = sizes
        prediction.notes = image.notes + ([] if labels.any() else [EMPTY])
        if has_seen(case.id, case.patient) or has_seen("", stem_of(case.id)):
            prediction.notes.append(
                "The model has seen this id or patient in training or validation."
            )
        progress("segmenting", len(predictions), len(targets))
    is_written = any(prediction.accepted for prediction in predictions)
    return Predicted(predictions, {"masks": request.out} if is_written else {})


def _save(file: Path, values: Labels, image: Opened, overwrite: bool) -> None:
    """A mask that is there may have been drawn by hand."""
    with TemporaryDirectory(dir=read_settings().scratch) as folder:
        write_mask(draft := Path(folder, file.name), values, image)
        if file.exists() and not overwrite and not filecmp.cmp(file, draft, shallow=False):
            raise RefusalError(f"{file} holds another mask; change --out, or add --overwrite")
        file.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(draft, file)


def _targets(request: Request) -> dict[Path, Found]:
    """Each image by the file for its mask, which never replaces an input."""
    images, inputs = [], set()
    for uri in request.inputs:
        found = cases_at(uri, request.out)
        inputs |= {Path(s.uri_of(key)).resolve() for _, s, case in found for key in case.files}
        kept = [one for one in found if not is_mask((one.case.files or [""])[0])] or found
        if masks := len(found) - len(kept):
            log.warning("passed over", input=uri, detail=f"{masks} files are named as masks.")
        images += kept

    files = [request.out / name for name in file_names(images, len(request.inputs) > 1)]
    if replaced := next((file for file in files if file.resolve() in inputs), None):
        raise RefusalError(
            f"A mask would replace {replaced}. Give --out a folder outside the inputs."
        )
    return dict(zip(files, images, strict=True))


def file_names(images: list[Found], with_input: bool) -> list[str]:
    """Of their masks. `with_input`: whether they come from several inputs."""
    uses = Counter(_short_name(one).casefold() for one in images)
    owners: dict[str, Found] = {}
    for one in images:
        name = _short_name(one)
        name = name if uses[name.casefold()] == 1 else _long_name(one, with_input)
        name += ".png" if is_image(one.case.id) else ".nii.gz"
        if (other := owners.setdefault(name, one)) is not one:
            raise RefusalError(
                f"{other.case.title} and {one.case.title} would both be written to {name}. "
                "Rename one, or predict them separately."
            )
    return list(owners)


def _short_name(found: Found) -> str:
    """A file's stem, or the name of the folder that holds a series unless that names a patient."""
    first = (found.case.files or [found.case.id])[0]
    if is_image(first) or scan_suffix(first):
        return stem_of(first)
    if found.case.private_words:
        return _long_name(found, with_input=False)
    return PurePosixPath(found.source.uri_of(first)).parent.name


def _long_name(found: Found, with_input: bool) -> str:
    """For scans whose short names are alike: with the folders, or the series' UID."""
    name = found.case.id
    if not (is_image(name) or scan_suffix(name)):
        return quote(name, safe="")
    folder = PurePosixPath(found.source.uri).name if with_input else ""
    parts = PurePosixPath(folder, name).with_name(stem_of(name) or "_").parts
    return "/".join(part for part in parts if part not in ("/", ".."))
