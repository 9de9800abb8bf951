"""Running a published system on the seeded weights and scenes."""

from dataclasses import replace

import numpy as np
import seeded
import torch
from torch.nn import functional as F

from amodal import models
from amodal.models.base import Selection
from amodal.nn.batch import Batch, Targets


def hollow(name):
    _, kind, _ = models.find(name)
    return kind.hollow(name, *kind.described(name, None))


def seeded_model(name, size):
    model = hollow(name).to_empty(device="cpu")
    for key, tensor in model.published_weights().items():
        tensor.copy_(torch.from_numpy(seeded.weights(key, tensor.shape)))
    model.design = replace(model.design, size=size)
    return model


def observe(model, frames=1):
    """Each stage's outputs on the last of the first `frames` scenes, and all their instances."""
    outputs, found, memory = {}, [], None

    def recording(name, stage):
        def run(*inputs):
            outputs[name] = stage(*inputs)
            return outputs[name]

        return run

    run = {name: recording(name, stage) for name, stage in model.stages().items()}
    for frame in range(frames):
        wanted = Selection(model.published_min_score)
        instances, memory = model.follow(seeded.scene(frame)[0], run, wanted, memory)
        found.append(instances)
    if "heads" in outputs:  # YOLACT's authors give probabilities
        prototypes, deltas, logits, coefficients = outputs["heads"]
        outputs["heads"] = prototypes, deltas, logits.softmax(2), coefficients
    return {name: [x.numpy() for x in tensors] for name, tensors in outputs.items()}, found


def batch(model, frames=(0, 4), references=(1, 2)):
    """Scenes at their own size, or stretched for a model that takes squares."""
    preprocessing, scenes = model.design.preprocessing, [seeded.scene(n) for n in frames]
    size = (model.design.size,) * 2 if preprocessing.square else (seeded.HEIGHT, seeded.WIDTH)
    pictures = preprocessing.stack([preprocessing.resize(scene[0], size) for scene in scenes])
    targets = []
    for _, labels, ids, *kinds in scenes:
        padding = 0, pictures.shape[3] - size[1], 0, pictures.shape[2] - size[0]
        masks = {
            kind: F.pad(F.interpolate(torch.tensor(x[None], dtype=torch.uint8), size)[0], padding) > 0
            for kind, x in zip(("visible", "amodal"), kinds, strict=True)
        }
        boxes = {kind: torch.tensor(seeded.corners(np.asarray(x))) for kind, x in masks.items()}
        targets.append(Targets(size, torch.tensor(labels), torch.tensor(ids), boxes, masks, torch.zeros(0, 4)))
    others = batch(model, references, ()) if references and model.learns_from_pairs else None
    return Batch(pictures, targets, others)
