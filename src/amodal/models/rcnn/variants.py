"""The variants, as values."""

from dataclasses import dataclass, replace
from typing import Literal

from amodal.models.classes import COCO_CATEGORIES, SAILVOS_CATEGORIES
from amodal.models.design import Checkpoint, Design, Recipe
from amodal.models.preprocessing import DETECTRON2, MMDETECTION
from amodal.nn.batch import Kind


@dataclass(frozen=True, kw_only=True)
class Variant(Design):
    boxes: tuple[Kind, ...]  # the first trains the RPN, detects and is tracked
    masks: tuple[Kind, ...]  # each works in its own kind of box, or else in the first
    tracker: Literal["qd", "mt"] | None = None
    is_detectron2: bool = False


def _released(file: str) -> Checkpoint:
    page = "https://drive.google.com/file/d/1mNNRijec4ujsndTxAhyJtSaNPW1pILqn"
    return Checkpoint(f"ckpts_trained/{file}", page=f"the archive at {page}")


_COCO_FILE = "mask_rcnn_x101_64x4d_fpn_1x_coco_20200201-9352eb0d.pth"
_COCO_FOLDER = "https://download.openmmlab.com/mmdetection/v2.0/mask_rcnn"
_COCO = Checkpoint(_COCO_FILE, f"{_COCO_FOLDER}/mask_rcnn_x101_64x4d_fpn_1x_coco/{_COCO_FILE}")
_ZOO = "https://dl.fbaipublicfiles.com/detectron2/COCO-InstanceSegmentation"

VISIBLE = Variant(
    backbone="resnext101",
    size=800,
    aspect=1280 / 800,
    preprocessing=MMDETECTION,
    recipe=Recipe(rate=0.0025, batch=4, warm_up=2000, max_occlusion=0.75),
    start="mask-rcnn-x101",
    categories=SAILVOS_CATEGORIES,
    min_score=0.01,
    boxes=("visible",),
    masks=("visible",),
)
AMODAL = replace(VISIBLE, boxes=("amodal",), masks=("amodal",))
JOINT = replace(AMODAL, masks=("visible", "amodal"), recipe=replace(AMODAL.recipe, warm_up=6000))

VARIANTS = {
    "vatrack-qd": replace(
        JOINT, tracker="qd", checkpoint=_released("QDbasedVATrack/mask_amo1.0+vis1.0.pth")
    ),
    "vatrack-qd-2box": replace(
        JOINT,
        boxes=("amodal", "visible"),
        tracker="qd",
        checkpoint=_released("QDbasedVATrack_2bbox/qdbased_vatrack_2bbox.pth"),
    ),
    "vatrack-mt": replace(JOINT, tracker="mt"),
    "amodaltrack-qd": replace(
        AMODAL, tracker="qd", checkpoint=_released("QDbasedAmodalTrack/best_ckpts_X101.pth")
    ),
    "amodaltrack-mt": replace(AMODAL, tracker="mt"),
    "qdtrack": replace(VISIBLE, tracker="qd", checkpoint=_released("QDTrack/best_ckpts_X101.pth")),
    "masktrack-rcnn": replace(VISIBLE, tracker="mt"),
    "maskjoint": JOINT,
    "maskamodal": AMODAL,
    "mask-rcnn-x101": replace(VISIBLE, checkpoint=_COCO, categories=COCO_CATEGORIES),
    "mask-rcnn-r101": Variant(
        backbone="resnet101",
        size=800,
        aspect=1333 / 800,
        preprocessing=DETECTRON2,
        recipe=Recipe(rate=0.02, batch=16, drops=(210 / 270, 250 / 270), scales=(0.8, 1)),
        checkpoint=Checkpoint(
            "model_final_a3ec72.pkl",
            f"{_ZOO}/mask_rcnn_R_101_FPN_3x/138205316/model_final_a3ec72.pkl",
            terms="under CC BY-SA 3.0",
        ),
        boxes=("visible",),
        masks=("visible",),
        is_detectron2=True,
    ),
}
