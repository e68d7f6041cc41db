"""Setting up the training of one classifier."""

from pathlib import Path

from hilum.datasets.splits import SplitCheck, make_class_check
from hilum.errors import RefusalError
from hilum.models.bundle import Bundle
from hilum.models.card import Card, Lineage
from hilum.spec.classification import RANDOM, Classification, Classifier
from hilum.store import open_parent
from hilum.store.folder import hash_file
from hilum.task import Training, TrainingSetup
from hilum.tasks.classification.card import ClassificationCard, TrainedClassifier
from hilum.tasks.classification.fold_data import FoldData, keep_lesion_slices
from hilum.tasks.classification.nn.backbones import download_hub_weights
from hilum.tasks.classification.nn.objective import ClassificationObjective
from hilum.tasks.classification.nn.samples import EvaluationDataset
from hilum.training.devices import load_weights
from hilum.worker.channels import count_channels, require_channels
from hilum.worker.context import Context

FIRST_WEIGHTS = "first-weights.safetensors"


class ClassificationTraining(Training):
    def split_check(self, context: Context) -> SplitCheck:
        return make_class_check(context.manifest.classes)

    def before_launch(self, context: Context) -> None:
        classifier = _classifier(context)
        if classifier.weights != RANDOM and not classifier.start_from:
            (context.scratch / FIRST_WEIGHTS).symlink_to(fetch_weights(context, classifier))

    def set_up(self, context: Context, start: Bundle[Card] | None) -> TrainingSetup:
        settings, classifier = context.spec.block(Classification), _classifier(context)
        data, classes = FoldData(context), context.manifest.classes
        objective = ClassificationObjective(
            classifier,
            settings.augmentation,
            EvaluationDataset(keep_lesion_slices(data.training), data.channels),
            EvaluationDataset(keep_lesion_slices(data.validation), data.channels),
            classes=len(classes),
            seed=context.spec.training.seed,
            weights=next(context.scratch.glob(FIRST_WEIGHTS), None),
        )
        if start:
            require_channels(context, start.of(ClassificationCard).card.channels)
            load_weights(objective.network, start.weights[0])

        def make_card(lineage: Lineage) -> ClassificationCard:
            return make_member_card(context, TrainedClassifier(classifier=classifier, **lineage))

        tested = [context.manifest.cases[scan] for scan in data.fold.test]
        return TrainingSetup(objective, make_card, classifier.rate_factor, kept_out=tested)


TRAINING = ClassificationTraining()


def make_member_card(context: Context, member: TrainedClassifier) -> ClassificationCard:
    settings = context.spec.block(Classification)
    return ClassificationCard(
        preprocessing=settings.preprocessing,
        classes=context.manifest.classes,
        mirror=settings.augmentation.mirror,
        channels=count_channels(context),
        members=[member],
    )


def _classifier(context: Context) -> Classifier:
    return context.spec.block(Classification).model(context.step.arguments["model"])


def fetch_weights(context: Context, classifier: Classifier) -> Path:
    if not classifier.weights_file:
        return download_hub_weights(classifier.backbone)
    store, key = open_parent(classifier.weights_file)
    file = store.fetch([key], context.scratch / "weights") / key
    if hash_file(file) != context.step.arguments["weights"]:
        raise RefusalError(f"{classifier.weights} changed after it was indexed. Start a new run.")
    return file
