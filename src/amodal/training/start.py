"""The weights from which a published system starts to train on a user's classes."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from amodal import models
from amodal.errors import InputError
from amodal.models import hub
from amodal.models.folder import read_tensors
from amodal.models.network import Network
from amodal.models.preprocessing import MMDETECTION
from amodal.nn.resnet import ResNet

IMAGENET = {
    "resnet18": ("timm/resnet18.a1_in1k", "491b427b45c94c7fb0e78b5474cc919aff584bbf"),
    "resnet50": ("timm/resnet50.a1_in1k", "767268603ca0cb0bfe326fa87277f19c419566ef"),
}


def starting_point(
    model: str,
    weights: str | None,
    categories: Mapping[str, int],
    settings: Mapping[str, Any],
    seed: int,
) -> Network:
    """A network for `categories`, with every earlier weight that fits it."""
    name, kind, card = models.find(model)
    assert issubclass(kind, Network)
    earlier, own = None, kind.designs[name].backbone
    if weights != "random" and (weights or card or settings.get("backbone", own) == own):
        earlier = _earlier(model, weights, None if card else kind.designs[name].start)
    design = kind.described(name, card)[0]
    if earlier and not card:  # a file from a model folder has its own shape
        shape = {key: getattr(earlier.design, key) for key in ("backbone", "width", "size")}
        design = design.changed(shape)
    design = design.changed(settings)
    network = kind.untrained(name, design, categories, seed)
    if earlier:
        if earlier.design.backbone != design.backbone:
            raise InputError(
                f"backbone {design.backbone}: the weights given are of a {earlier.design.backbone}"
            )
        _copy(earlier.published_weights(), network.published_weights())
    elif weights == "random":
        network.requires_grad_(True)  # only a trained stem is worth freezing
    elif design.backbone in IMAGENET:
        _start_backbone(network)
    else:
        raise InputError(
            f"backbone {design.backbone}: has no ImageNet weights here; add --weights random"
        )
    network.set_random(False)
    network.rehash()
    return network


def _earlier(model: str, weights: str | None, start: str | None) -> Network:
    """The variant's own weights, or those of the one that it is published as starting from."""
    try:
        found = models.build(model if weights else start or model, weights)
    except InputError as error:
        if not (start and weights and Path(weights).is_file()):
            raise
        try:
            found = models.build(models.variant_of(Path(weights)) or start, weights)
        except InputError:
            raise error from None
    if not isinstance(found, Network):
        raise InputError(f"{weights}: holds weights of {found.name}")
    return found


def _copy(source: Mapping[str, torch.Tensor], target: Mapping[str, torch.Tensor]) -> None:
    for key, tensor in target.items():
        if key in source and source[key].shape == tensor.shape:
            tensor.copy_(source[key])


def _start_backbone(network: Network) -> None:
    """The first convolution is refitted to the network's own colour order and scale."""
    weights = read_tensors(hub.download(*IMAGENET[network.design.backbone], "model.safetensors"))
    preprocessing = network.design.preprocessing
    scale = torch.tensor(preprocessing.std) / torch.tensor(MMDETECTION.std)
    order = ["RGB".index(letter) for letter in preprocessing.colour]
    weights["conv1.weight"] = (weights["conv1.weight"] * scale[:, None, None])[:, order]
    _copy(weights, next(m for m in network.modules() if isinstance(m, ResNet)).state_dict())
