"""`hf:<repository>`: an instance segmenter of `transformers`, from the hub or from a folder."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Self

import numpy as np
import torch
from safetensors import SafetensorError
from torch import Tensor, nn

from amodal.errors import InputError, reason
from amodal.files import read_json
from amodal.media.warp import draw_mask
from amodal.models import hub
from amodal.models.base import Card, Model, Selection, Stage
from amodal.structures import Instances, Picture
from amodal.structures.boxes import box_iou, suppress

FILES = "config.json", "preprocessor_config.json", "model.safetensors"
MASK_CLASSIFIER = "class_queries_logits", "masks_queries_logits"
KINDS = {  # by `model_type`: the network, and the outputs that its processor reads
    "rf_detr": ("RfDetrForInstanceSegmentation", ("logits", "pred_masks")),
    "mask2former": ("Mask2FormerForUniversalSegmentation", MASK_CLASSIFIER),
    "maskformer": ("MaskFormerForInstanceSegmentation", MASK_CLASSIFIER),
}
MAX_SIDE = 640  # of the full-frame masks that a processor draws; networks predict coarser ones


class Network(nn.Module):
    def __init__(self, network: nn.Module, outputs: tuple[str, ...]) -> None:
        super().__init__()
        self.network, self.outputs = network, outputs

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        found = self.network(pixel_values=pixels)
        return tuple(found[name] for name in self.outputs)


class HubSegmenter(Model):
    """It predicts visible masks only. No code from the repository is run."""

    published_min_score = 0.0
    candidate_score = 0.3
    viewing_score = 0.5
    runtimes = ("eager",)  # a trace of one would hold for one size of picture only

    def __init__(self, name: str) -> None:
        try:
            import transformers
        except ImportError:
            raise InputError(f"{name}: needs transformers: pip install 'amodal[hf]'") from None
        self.name, digest = name, hashlib.sha256()
        try:
            folder = self._file(FILES[0]).parent
            kind = read_json(folder / FILES[0]).get("model_type")
            if kind not in KINDS:
                raise ValueError(f"is a {kind} model, not one of {', '.join(KINDS)}")
            for part in FILES:
                with self._file(part).open("rb") as file:
                    digest.update(hashlib.file_digest(file, "sha256").digest())
            network = _load(getattr(transformers, KINDS[kind][0]), folder)
            self.processor = transformers.AutoImageProcessor.from_pretrained(
                folder, local_files_only=True, trust_remote_code=False
            )
        except InputError:
            raise
        except (OSError, ValueError, RuntimeError, SafetensorError) as error:
            missing = getattr(error, "filename", None)
            raise InputError(f"{missing or name}: {reason(error)}") from error
        self.network, self.weights_hash = Network(network, KINDS[kind][1]), digest.hexdigest()
        self.labels: dict[int, str] = network.config.id2label
        self.categories = {label: id for id, label in self.labels.items()}

    @classmethod
    def load(cls, name: str, weights: str | Path | None, card: Card | None) -> Self:
        if weights is not None:
            raise InputError(f"weights {weights}: {name} has only its own")
        return cls(name)

    def card(self) -> dict[str, Any]:
        raise InputError(f"{self.name}: is trained and exported with transformers' own tools")

    def stages(self) -> dict[str, nn.Module]:
        return {"network": self.network}

    def predict(self, rgb: Picture, run: Mapping[str, Stage], wanted: Selection) -> Instances:
        height, width = rgb.shape[:2]
        prepared = self.processor(
            images=[rgb.copy()], input_data_format="channels_last", return_tensors="pt"
        )
        outputs = (x.float().cpu() for x in run["network"](prepared["pixel_values"]))
        (found,) = self.processor.post_process_instance_segmentation(
            SimpleNamespace(**dict(zip(self.network.outputs, outputs, strict=True))),
            threshold=wanted.min_score,
            target_sizes=[(min(height, MAX_SIDE), min(width, MAX_SIDE))],
            return_binary_maps=True,
        )
        masks, labels, scores = [], [], []
        whole_picture = np.array([0, 0, width, height])
        for n, segment in sorted(enumerate(found["segments_info"]), key=lambda x: -x[1]["score"]):
            label = self.labels.get(segment["label_id"], str(segment["label_id"]))
            if wanted.classes is None or label in wanted.classes:
                grid = found["segmentation"][n].to(torch.float32).numpy()
                masks.append(draw_mask(grid, whole_picture, (height, width)))
                labels.append(label)
                scores.append(segment["score"])
        boxes = np.array([mask.box for mask in masks], float).reshape(-1, 4)
        kept = suppress(box_iou(boxes, boxes), wanted.max_overlap)
        return Instances.from_masks(
            [masks[n] for n in kept], [labels[n] for n in kept], [scores[n] for n in kept]
        )

    def _file(self, name: str) -> Path:
        place = self.name.removeprefix("hf:")
        folder = Path(place).expanduser()
        return folder / name if place and folder.is_dir() else hub.download(place, "main", name)


def _load(kind: Any, folder: Path) -> Any:
    """`transformers` would fill what the weights lack with random numbers, and print a report."""
    from transformers.utils import logging

    verbosity, had_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        network, report = kind.from_pretrained(
            folder,
            local_files_only=True,
            use_safetensors=True,
            dtype=torch.float32,
            output_loading_info=True,
        )
    finally:
        logging.set_verbosity(verbosity)
        if had_bars:
            logging.enable_progress_bar()
    if missing := sorted(report["missing_keys"]):
        raise ValueError(f"is no instance segmenter: it lacks weights such as {missing[0]}")
    return network
