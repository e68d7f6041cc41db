"""Work that has no command of its own. Each function is called in a new process."""

from pathlib import Path
from tempfile import TemporaryDirectory

from hilum.datasets.manifest import Case
from hilum.models.bundle import Bundle
from hilum.models.card import make_seen_check
from hilum.models.seen import SeenData
from hilum.runs.folder import RunFolder
from hilum.worker.context import Context
from hilum.worker.scans import PreparedScans

MEMBERS, FOLDS, ROWS_PER_PATIENT = 3, 5, 100


def stage_scans(step_uri):
    with TemporaryDirectory() as scratch:
        context = Context(*RunFolder.from_step_uri(step_uri), Path(scratch))
        PreparedScans(context).stage([*context.manifest.cases.values()])


def save_ensemble(model, rows, file):
    """Save copies of a model's network, as if trained on `rows` slices, and load them again."""
    bundle, members = Bundle.load(Path(model)), []
    for fold in range(FOLDS):
        own = [row for row in range(rows) if row // ROWS_PER_PATIENT % FOLDS != fold]
        seen = SeenData.from_ids(
            {f"p{row // ROWS_PER_PATIENT}" for row in own},
            (f"slice-{row}" for row in own),
            (f"{row:016x}" for row in own),
        )
        members += [bundle.card.members[0].model_copy(update={"seen": [seen]})] * MEMBERS
    card = bundle.card.model_copy(update={"members": members})
    Bundle(card, bundle.weights[:1] * len(members)).save(Path(file))
    has_seen = make_seen_check(Bundle.load(Path(file)).card.members)
    assert [has_seen(Case(id=f"slice-{row}", patient="")) for row in (0, rows)] == [True, False]
