"""The measurements of a member's layers, and the cases that illustrate them."""

from typing import Literal

from pydantic import BaseModel


class LayerMeasures(BaseModel):
    probe: float  # the validation score of a head on this layer alone
    on_lesion: float | None = None  # the share of its heat that lies inside the lesion masks


class ShownCase(BaseModel):
    name: str
    label: str
    probability: float  # that the member gives to the label


class Explanation(BaseModel):
    layers: dict[str, LayerMeasures]  # from the input onwards
    lesion_share: float | None = None  # what heat that is spread evenly would score
    cases: list[ShownCase]

    @property
    def measure(self) -> Literal["lesion masks", "validation probe"]:
        return "validation probe" if self.lesion_share is None else "lesion masks"

    @property
    def best(self) -> str:
        """The layer with the best probe."""
        return max(self.layers, key=lambda layer: self.layers[layer].probe)

    @property
    def suggested(self) -> str:
        return max(self.layers, key=lambda k: (self.layers[k].on_lesion or 0, self.layers[k].probe))
