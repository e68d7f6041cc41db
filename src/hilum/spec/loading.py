"""Reading a TrainingRun from YAML, with changes from the command line."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.events import AliasEvent, CollectionEndEvent, CollectionStartEvent, ScalarEvent

from hilum.errors import RefusalError
from hilum.spec.data import Source
from hilum.spec.query import NAMED_SERVER
from hilum.spec.run import TrainingRun

LARGEST_SPEC_BYTES = 1_000_000
MOST_VALUES = 50_000
CHARACTERS_PER_VALUE = 100  # a longer text counts as several
DEEPEST_NESTING = 32
PROBLEMS_IN_A_MESSAGE = 10


def load_run(path: Path, changes: Sequence[str] = (), source: str | None = None) -> TrainingRun:
    """Load a YAML file and apply `changes`, each `a.b=value` below `spec` or `metadata.a=value`."""
    if not path.is_file():
        raise RefusalError(f"{path} is not a file. Give the path of a TrainingRun in YAML.")
    if path.stat().st_size > LARGEST_SPEC_BYTES:
        raise RefusalError(f"{path} is over 1 MB, which is too large for a TrainingRun.")
    documents = _parse(path.read_bytes(), str(path))
    if len(documents) != 1 or not isinstance(documents[0], dict):
        raise RefusalError(
            f"{path} must hold one TrainingRun: apiVersion, kind, metadata and spec."
        )
    return parse_run(documents[0], str(path), changes, source)


def parse_run(
    document: dict[str, Any], origin: str, changes: Sequence[str], source: str | None
) -> TrainingRun:
    """Apply the changes to a parsed TrainingRun, and validate it. Messages call it `origin`."""
    document = apply_changes(document, changes, source)
    try:
        return TrainingRun.model_validate(document)
    except ValidationError as error:
        raise RefusalError(f"{origin}: {explain_validation_error(error)}") from None


def parse_source(uri: str, changes: Sequence[str]) -> Source:
    """Return the settings of a source, given only `changes` such as `data.minReaders=3`."""
    if others := [change for change in changes if not change.startswith("data.")]:
        raise RefusalError(f"--set {others[0]}: only settings that start with data. apply here.")
    try:
        return Source.model_validate(apply_changes({}, changes, uri)["spec"]["data"])
    except ValidationError as error:
        raise RefusalError(f"--set data.{explain_validation_error(error)}") from None


def apply_changes(document: Any, changes: Sequence[str], source: str | None) -> Any:
    """Return a copy of the document with each KEY=VALUE applied, and any other source."""
    for change in changes:
        key, equals, text = change.partition("=")
        if not equals:
            raise RefusalError(f"--set {change} has no value. Write it as {change}=VALUE.")
        document = _apply_change(document, key, next(iter(_parse(text, f"--set {key}")), None))
    if source is not None:
        document = _apply_change(document, "data.source", source)
    return document


def _parse(text: str | bytes, origin: str) -> list[Any]:
    """Parse YAML 1.2, in which 1e-3 is a number and a repeated key is an error."""
    try:
        _refuse_if_too_large(text, origin)
        return [part for part in YAML(typ="safe", pure=True).load_all(text) if part is not None]
    except (YAMLError, ValueError, TypeError, KeyError) as error:
        mark = getattr(error, "problem_mark", None)
        place = f", line {mark.line + 1}" if mark else ""
        problem = " ".join(str(getattr(error, "problem", None) or error).split())
        raise RefusalError(f"{origin}{place} is not valid YAML: {problem}.") from None


def _refuse_if_too_large(text: str | bytes, origin: str) -> None:
    """Count the values with aliases expanded, since a few lines can stand for billions."""
    values = 0
    sizes: dict[str | None, int] = {}  # by anchor
    open_blocks: list[tuple[str | None, int]] = []  # each one's anchor, and the count before it
    for event in YAML(typ="safe", pure=True).parse(text):
        if isinstance(event, AliasEvent):
            values += sizes.get(event.anchor, 1)
        elif isinstance(event, ScalarEvent):
            sizes[event.anchor] = 1 + len(event.value) // CHARACTERS_PER_VALUE
            values += sizes[event.anchor]
        elif isinstance(event, CollectionStartEvent):
            sizes[event.anchor] = MOST_VALUES  # a block that holds itself has no end
            open_blocks.append((event.anchor, values))
            values += 1
        elif isinstance(event, CollectionEndEvent):
            anchor, before = open_blocks.pop()
            sizes[anchor] = values - before
        if values > MOST_VALUES or len(open_blocks) > DEEPEST_NESTING:
            raise RefusalError(
                f"{origin}, line {event.start_mark.line + 1}: with aliases written out, it is over "
                f"the limit of {MOST_VALUES:,} values or {DEEPEST_NESTING} levels. Shorten it."
            )


def _apply_change(document: Any, key: str, value: Any) -> Any:
    """Set a value, copying the blocks on its path: a YAML alias may share them with other places."""

    def copy(node: Any, path: list[str]) -> Any:
        if not path:
            return value
        first, *rest = path
        if isinstance(node, list) and first.isdecimal() and int(first) < len(node):
            return [copy(item, rest) if n == int(first) else item for n, item in enumerate(node)]
        if isinstance(node, dict | None) and not first.isdecimal():
            return (node or {}) | {first: copy((node or {}).get(first), rest)}
        raise RefusalError(f"--set {key}: the file has no '{first}' there. Set the whole value.")

    path = key.split(".")
    return copy(document, path if path[0] in ("spec", "metadata") else ["spec", *path])


def explain_validation_error(error: ValidationError) -> str:
    return "; ".join(map(_explain, error.errors()[:PROBLEMS_IN_A_MESSAGE])) + "."


def _explain(problem: ErrorDetails) -> str:
    place = ".".join(map(str, problem["loc"])) or "top level"
    if problem["type"] == "value_error":
        return f"{place}: {problem['ctx']['error']}"
    if problem["type"] == "missing":
        return f"{place} is missing"
    advice = {
        "string_type": "; give it a value" if problem["input"] is None else "; put it in quotes",
        "string_pattern_mismatch": "; use lower-case letters, digits and hyphens",
        "model_type": "; write {} for the defaults",
    }.get(problem["type"], "")
    if problem.get("ctx", {}).get("pattern") == NAMED_SERVER:  # a URL may hold a password
        return f"{place}: give a server's name as dicomweb://NAME, and its URL in the environment"
    given = "" if isinstance(problem["input"], dict | list) else f", not {problem['input']!r}"
    return f"{place}: {problem['msg']}{given}{advice}"
