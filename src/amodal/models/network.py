"""What the published systems share: loading, choosing detections, and reporting them."""

import hashlib
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision.ops import nms

from amodal.errors import InputError
from amodal.models import MODELS, checkpoints, folder
from amodal.models.base import Card, Model, Selection, Stage, padded_count, to_array
from amodal.models.checkpoints import Renames, renamed
from amodal.models.design import Design
from amodal.models.preprocessing import Prepared
from amodal.nn.assignment import where
from amodal.nn.batch import Batch, Kind
from amodal.nn.boxes import sides
from amodal.structures import Instances, Mask, Picture
from amodal.structures.boxes import from_corners

Stages = Mapping[str, Stage]
# Untrained scores mean nothing, so the best go on, in numbers like those of a trained model.
RANDOM_CANDIDATES, RANDOM_DETECTIONS = 300, 30


class Network(nn.Module, Model):
    """A published system. Its children are its stages, but for those in `aids`."""

    designs: ClassVar[Mapping[str, Design]]  # by name
    classifier: str  # a bias that has `rows_per_class` for each class
    rows_per_class = 1
    kinds: tuple[Kind, ...] = ("visible",)  # of the masks that it learns from
    learns_from_pairs = False
    spellings: Renames = ()  # from other spellings in checkpoints; what becomes "" is dropped

    def __init__(self, name: str, design: Design, categories: Mapping[str, int]) -> None:
        super().__init__()
        self.name, self.design, self.categories = name, design, dict(categories)
        self.labels = list(categories)
        self.aids = nn.ModuleDict()  # layers that only training uses
        self.set_random(False)

    @abstractmethod
    def renames(self) -> Renames:
        """From this code's names for its weights to those in the authors' checkpoint."""

    @abstractmethod
    def segment(self, picture: Prepared, run: Stages, wanted: Selection) -> Instances: ...

    @abstractmethod
    def losses(self, batch: Batch) -> dict[str, Tensor]: ...

    def stages(self) -> dict[str, nn.Module]:
        return {name: module for name, module in self.named_children() if name != "aids"}

    @torch.no_grad()
    def predict(self, rgb: Picture, run: Stages, wanted: Selection) -> Instances:
        return self.segment(self.prepare(rgb), run, wanted)

    def prepare(self, rgb: Picture) -> Prepared:
        return self.design.preprocessing.prepare(rgb, self.design.limits)

    def passes(self, scores: Tensor, threshold: float) -> Tensor:
        """Which scores are candidates."""
        if not self.random:
            return scores > threshold
        best = scores.flatten().topk(min(RANDOM_CANDIDATES, scores.numel())).indices
        return (
            scores.new_zeros(scores.numel(), dtype=torch.bool)
            .index_fill(0, best, True)
            .view(scores.shape)
        )

    def choose(self, boxes: Tensor, scores: Tensor, labels: Tensor, wanted: Selection) -> Tensor:
        """The rows that are wanted, of detections whose strongest is first."""
        kept = (scores >= wanted.min_score) & (sides(boxes) > 0).all(1)
        if wanted.classes is not None:
            kept &= kept.new_tensor([name in wanted.classes for name in self.labels])[labels]
        rows = where(kept)
        if wanted.max_overlap < 1:
            rows = rows[nms(boxes[rows], scores[rows], wanted.max_overlap)]
        return rows[:RANDOM_DETECTIONS] if self.random else rows

    def instances(
        self,
        labels: Tensor,
        scores: Tensor,
        masks: Mapping[Kind, tuple[Mask, ...]],
        boxes: Mapping[Kind, Tensor],
        **more: Tensor,
    ) -> Instances:
        placed = {kind: from_corners(to_array(x)) for kind, x in boxes.items()}
        return Instances(
            visible=masks.get("visible"),
            labels=tuple(self.labels[label] for label in labels.tolist()),
            scores=to_array(scores),
            boxes=placed.get("visible"),
            amodal=masks.get("amodal"),
            amodal_boxes=placed.get("amodal"),
            **{name: to_array(x) for name, x in more.items()},
        )

    def card(self) -> dict[str, Any]:
        return {
            "variant": self.name,
            "classes": [{"id": id, "name": name} for name, id in self.categories.items()],
            "settings": self.design.settings(),
            "preprocessing": asdict(self.design.preprocessing),
            "licence": MODELS[self.name].licence,
        }

    def published_keys(self) -> dict[str, str]:
        renames = list(self.renames())
        keys = (key for key in self.state_dict() if not checkpoints.NOT_WEIGHTS.search(key))
        return {key: renamed(key, renames) for key in keys}

    def published_weights(self) -> dict[str, Tensor]:
        """The weights under the authors' names, as model folders hold them too."""
        state = self.state_dict()
        return {theirs: state[ours] for ours, theirs in self.published_keys().items()}

    @classmethod
    def load(cls, name: str, weights: Path | Literal["random"] | None, card: Card | None) -> Self:
        design, categories = cls.described(name, card)
        if weights == "random":
            return cls.untrained(name, design, categories)
        path = weights or checkpoints.fetch(name, design.checkpoint)
        if not path.is_file():
            advice = f"; {checkpoints.where_to_get(design.checkpoint)}" if design.checkpoint else ""
            raise InputError(f"{path}: no such file{'' if card else advice}")
        found = checkpoints.read_checkpoint(path)
        found = {new: x for key, x in found.items() if (new := renamed(key, cls.spellings))}
        model = cls.hollow(name, design, categories)
        if card is None and (count := model._classes_in(found)) != len(categories):
            model = cls.hollow(name, design, {f"class {n}": n for n in range(1, count + 1)})
        folder.check_fit(found, model.published_weights(), path)
        state = {key: torch.zeros((), dtype=torch.long) for key in model.state_dict()}  # counters
        state |= {ours: found[theirs] for ours, theirs in model.published_keys().items()}
        model.load_state_dict(state, assign=True)
        model.rehash()
        return model

    @classmethod
    def outline(cls, name: str, card: Card) -> Self:
        return cls.hollow(name, *cls.described(name, card))

    @classmethod
    def described(cls, name: str, card: Card | None) -> tuple[Design, Mapping[str, int]]:
        design = cls.designs[name]
        if card is None:
            return design, design.categories
        return design.changed(card.get("settings", {})), folder.read_classes(card)

    @classmethod
    def hollow(cls, name: str, design: Design, categories: Mapping[str, int]) -> Self:
        """The layers without their weights."""
        with torch.device("meta"):
            return cls(name, design, categories).eval()

    @classmethod
    def untrained(
        cls, name: str, design: Design, categories: Mapping[str, int], seed: int = 0
    ) -> Self:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            model = cls(name, design, categories).eval()
        first = next(m for m in model.modules() if isinstance(m, nn.Conv2d))
        first.weight.data *= design.preprocessing.std[0] / 58  # as if pixels had unit variance
        model.set_random(True)
        model.rehash()
        return model

    def set_random(self, random: bool) -> None:
        self.random, design = random, self.design
        self.published_min_score = 0 if random else design.min_score
        self.viewing_score = 0 if random else design.viewing_score
        self.candidate_score = 0.4 * self.viewing_score

    def rehash(self) -> None:
        digest = hashlib.sha256(repr(self.card()).encode())
        for tensor in self.published_weights().values():
            digest.update(tensor.cpu().contiguous().numpy().data)
        self.weights_hash = digest.hexdigest()

    def _classes_in(self, found: Mapping[str, Tensor]) -> int:
        ours = self.get_parameter(self.classifier)
        theirs = found.get(renamed(self.classifier, self.renames()), ours)
        return max(len(self.labels) + (theirs.numel() - ours.numel()) // self.rows_per_class, 1)


def by_rows(stage: Stage, *inputs: Tensor) -> list[Tensor]:
    """Run a stage on any number of rows, padded to one of a few counts that it is compiled for."""
    count = len(inputs[0])
    if spare := padded_count(count, inputs[0], step=4) - count:
        inputs = tuple(F.pad(x, (0, 0) * (x.ndim - 1) + (0, spare)) for x in inputs)
    return [x[:count] for x in stage(*inputs)]
