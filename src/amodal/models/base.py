"""What every model provides: tensor-only stages, and plain Python that joins them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

from torch import Tensor, nn

from amodal.structures import Floats, Instances, Picture

Stage = Callable[..., tuple[Tensor, ...]]
Card = Mapping[str, Any]


@dataclass(frozen=True)
class Selection:
    """Which detections are wanted. It applies before any mask is computed."""

    min_score: float
    classes: Collection[str] | None = None
    max_overlap: float = 1.0  # of two boxes with a higher IoU, the weaker is dropped
    any_label: bool = False  # score being an object at all, if the model can tell that apart


@dataclass(frozen=True)
class Export:
    """The graphs that stand in for a model's stages."""

    format: str
    precision: str
    graphs: Mapping[str, tuple[Path, str]]  # each stage's file and precision


class Model(ABC):
    name: str
    categories: Mapping[str, int]  # id by name
    weights_hash: str
    published_min_score: float  # the threshold for scoring
    candidate_score: float  # detections below this are of no use to a tracker
    viewing_score: float  # detections below this start no track
    keep_share = 0.0  # of the score that starts a track, the share that it must keep up
    random = False  # whether the weights are untrained
    tracker = "amodal"  # the one that it is published with
    temperature: float | None = None  # that its embeddings were trained at, if it has any
    stateful = False  # whether `follow` makes use of earlier frames
    picture_stages: tuple[str, ...] = ("trunk",)  # whose sizes depend on the picture's alone
    runtimes: tuple[str, ...] = ()  # if only these can run it
    export: Export | None = None

    @classmethod
    def outline(cls, name: str, card: Card) -> Self:
        """The model without its weights, as an export needs it."""
        raise NotImplementedError

    @classmethod
    @abstractmethod
    def load(cls, name: str, weights: Path | Literal["random"] | None, card: Card | None) -> Self:
        """The variant `name`, as a model folder's `card` says. `None` is its own weights."""

    def set_random(self, random: bool) -> None:
        self.random = random

    @abstractmethod
    def card(self) -> dict[str, Any]:
        """What a model folder's `model.json` says of it."""

    @abstractmethod
    def stages(self) -> dict[str, nn.Module]:
        """The parts that a runtime compiles. Each takes tensors and returns a tuple of them."""

    def int8_stages(self) -> dict[str, Callable[[], nn.Module]]:
        """How to make stand-ins for some `stages`, for a runtime that is faster in integers."""
        return {}

    @abstractmethod
    def predict(self, rgb: Picture, run: Mapping[str, Stage], wanted: Selection) -> Instances:
        """Segment one picture with the compiled stages. Several threads may call this at once."""

    def follow(
        self, rgb: Picture, run: Mapping[str, Stage], wanted: Selection, memory: Any
    ) -> tuple[Instances, Any]:
        """Segment a video's next frame, given the last call's memory, or `None` after a cut."""
        return self.predict(rgb, run, wanted), None


def padded_count(count: int, like: Tensor, step: int = 1) -> int:
    """A number of rows that a stage is compiled for. A GPU records a graph for each, and hardly
    notices spare rows; a CPU pays for them."""
    return (
        1 << (max(count, 16) - 1).bit_length() if like.is_cuda else max(count + -count % step, step)
    )


def to_array(tensor: Tensor) -> Floats:
    return tensor.cpu().float().numpy()
