"""The graph cut, which `hilum predict` takes in place of a trained model. It needs no torch."""

from hilum.imaging.lungs.graph_cut import graph_cut_lungs
from hilum.inference.predictor import Predictor
from hilum.models.training_range import TrainingRange
from hilum.spec.lung_masks import GRAPH_CUT
from hilum.spec.segmentation import Preprocessing
from hilum.tasks.segmentation.card import SegmentationCard
from hilum.tasks.segmentation.label_values import LabelValue
from hilum.tasks.segmentation.prediction import PredictedMask, build_predicted_mask
from hilum.tasks.segmentation.sample import StackSample

EACH_LUNG = [LabelValue("right lung", 1, 255), LabelValue("left lung", 2, 192)]
BOTH_LUNGS = [LabelValue("lungs", 1, 255)]


def _cut_lungs(sample: StackSample, explain: bool) -> PredictedMask:
    """Mask the lungs, and name their sides only where the file tells them."""
    labels = graph_cut_lungs(sample.stack)
    if sample.stack.is_oriented:
        return build_predicted_mask(labels, EACH_LUNG, sample.grid)
    return build_predicted_mask(labels.clip(max=1), BOTH_LUNGS, sample.grid)


_CHESTS = TrainingRange(has_whole_lungs=True)
_CARD = SegmentationCard(
    preprocessing=Preprocessing(), labels=[], channels=1, members=[], training_range=_CHESTS
)
METHODS = {GRAPH_CUT: Predictor(_CARD, _cut_lungs)}
