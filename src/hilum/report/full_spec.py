"""A run's spec with every default written out, so that it outlasts a change of defaults."""

import io

from ruamel.yaml import YAML

from hilum.spec.base import WITH_DEFAULTS
from hilum.spec.run import ONLY_FOR_TRAINING, TrainingRun


def write_full_spec(run: TrainingRun) -> str:
    """Write the blocks that shape the run's results, and its resources, as YAML."""
    blocks = {*run.spec.recipe_blocks(), "resources"}
    if run.spec.prediction:
        blocks -= {*ONLY_FOR_TRAINING}
    blocks -= {name for name in run.spec.exclusive_blocks() if name != run.spec.task}
    shown = {"api_version": True, "kind": True, "metadata": {"name"}, "spec": blocks}
    text, yaml = io.StringIO(), YAML()
    yaml.width = 100
    yaml.dump(run.model_dump(mode="json", include=shown, context=WITH_DEFAULTS), text)  # type: ignore[arg-type]
    return text.getvalue()
