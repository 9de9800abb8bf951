"""A published system as a value: its sizes, its checkpoint and how it is trained."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

from msgspec import Struct, ValidationError, convert

from amodal.errors import InputError
from amodal.models.classes import COCO_CATEGORIES
from amodal.models.preprocessing import Limits, Preprocessing

MIN_SIDE = 96  # below it a map is one pixel wide, on which oneDNN's bf16 convolution gives NaN
MAX_SIDE, MAX_WIDTH = 4096, 1024


@dataclass(frozen=True)
class Recipe:
    """The authors' training. `rate` is that for `batch` pictures a step."""

    rate: float
    batch: int
    optimiser: Literal["sgd", "adamw"] = "sgd"
    weight_decay: float = 1e-4
    drops: tuple[float, ...] = (8 / 12, 11 / 12)  # the shares of a run after which the rate falls
    warm_up: int = 1000  # steps
    clip: float | None = None  # the gradient's norm
    scales: tuple[float, float] = (1, 1)  # of the short side, against that for testing
    distorts: bool = False  # colour, expansion and crops, as in SSD
    max_occlusion: float = 1.0  # objects hidden further are left out


@dataclass(frozen=True)
class Checkpoint:
    """Where the authors' weights are. Only a `url` or a hub `repository` is downloaded."""

    file: str
    url: str | None = None
    repository: str | None = None
    page: str | None = None  # where a person can get it
    terms: str | None = None  # shown before a download


class Settings(Struct, forbid_unknown_fields=True):
    """What a user may change in a design."""

    backbone: str | None = None
    size: int | None = None  # the short side; the limit on the long one follows
    width: int | None = None
    mask_weights: tuple[float, float] | None = None


@dataclass(frozen=True, kw_only=True)
class Design:
    backbone: str
    size: int  # the short side of the input
    aspect: float = 1.0  # the long side is at most this many times `size`
    preprocessing: Preprocessing
    recipe: Recipe
    checkpoint: Checkpoint | None = None
    start: str | None = None  # the variant whose weights training starts from, if not its own
    width: int = 256  # of the pyramid; the heads scale with it
    mask_weights: tuple[float, float] = (1.0, 1.0)  # on the losses of visible and amodal masks
    backbones: tuple[str, ...] = "resnet50", "resnet18"  # that may take its place
    categories: Mapping[str, int] = field(default_factory=lambda: COCO_CATEGORIES)
    min_score: float = 0.05  # as published
    viewing_score: float = 0.5

    @property
    def limits(self) -> Limits:
        return self.size, round(self.size * self.aspect)

    def settings(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in Settings.__struct_fields__}

    def changed(self, settings: Mapping[str, Any]) -> Self:
        try:
            checked = convert(settings, Settings)
        except ValidationError as error:
            raise InputError(f"model settings: {error}") from error
        new = replace(self, **{k: v for k in settings if (v := getattr(checked, k)) is not None})
        if new.backbone not in (known := dict.fromkeys([self.backbone, *self.backbones])):
            raise InputError(f"backbone {new.backbone}: choose {' or '.join(known)}")
        if new.width % 64 or not 0 < new.width <= MAX_WIDTH:
            raise InputError(f"width {new.width}: must be a multiple of 64, up to {MAX_WIDTH}")
        if not MIN_SIDE <= new.size <= MAX_SIDE:
            raise InputError(f"size {new.size}: must be from {MIN_SIDE} to {MAX_SIDE}")
        if not all(0 <= weight < 1e6 for weight in new.mask_weights):
            raise InputError(f"mask weights {new.mask_weights}: must not be negative")
        return new
