"""A spec as a flat list of settings, under the dotted names that `--set` takes."""

from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel
from pydantic.alias_generators import to_camel
from pydantic_core import to_jsonable_python

from hilum.spec.run import ONLY_FOR_TRAINING, RunSpec

CONTROLS = ("suspend", "retry")  # they say nothing about how a model was made


def flatten_settings(spec: RunSpec, model: str | None = None) -> dict[str, Any]:
    """Return each setting that has a value, defaults included.

    With `model`, that model's settings stand under `model`, in place of the task's list of models.
    """
    unused = CONTROLS + ONLY_FOR_TRAINING * bool(spec.prediction)
    blocks = {to_camel(name): value for name, value in spec if name not in unused}
    settings = dict(_flatten(blocks, ""))
    if model:
        listed = f"{spec.task}.models."
        settings = {key: value for key, value in settings.items() if not key.startswith(listed)}
        settings |= _flatten(spec.settings.model(model), "model.")
    return settings


def find_differences(
    a: RunSpec, b: RunSpec, model_a: str | None = None, model_b: str | None = None
) -> dict[str, tuple[Any, Any]]:
    """Return both values of each setting that differs. A setting that one side lacks is None there.

    Where each side is a single model, those two are set side by side, whatever their places.
    """
    models = [_find_single_model(a, model_a), _find_single_model(b, model_b)]
    if not (all(models) and (model_a or model_b)):
        models = [None, None]
    ours, theirs = map(flatten_settings, (a, b), models)
    pairs = {key: (ours.get(key), theirs.get(key)) for key in ours | theirs}
    return {key: pair for key, pair in pairs.items() if pair[0] != pair[1]}


def _find_single_model(spec: RunSpec, name: str | None) -> str | None:
    """Return the named or else the final model, unless that is an ensemble or was not trained."""
    if spec.prediction:
        return None
    name = name or spec.settings.final_name
    return name if any(model.name == name for model in spec.settings.models) else None


def _flatten(value: Any, prefix: str) -> Iterator[tuple[str, Any]]:
    # Not from a dump, which leaves out some settings while they have their defaults.
    if isinstance(value, BaseModel):
        value = {to_camel(name): field for name, field in value}
    elif isinstance(value, list) and any(isinstance(item, BaseModel) for item in value):
        value = dict(enumerate(value))
    if isinstance(value, dict):
        for name, field in value.items():
            yield from _flatten(field, f"{prefix}{name}.")
    elif value not in (None, []):
        yield prefix.removesuffix("."), to_jsonable_python(value)
