"""Areas, boxes and occlusion of annotations, from their masks where the source is silent."""

from copy import copy

from hotcoco import mask as coco

from amodal.data.dataset import Annotation, Code, Image
from amodal.data.formats.fields import refusing
from amodal.structures import Box


def completed(annotation: Annotation, image: Image) -> Annotation:
    one = copy(annotation)
    with refusing(f"{image.name}: has a bad mask"):
        one.box, one.area = _measured(one.visible, one.box, one.area, image)
        one.amodal_box, one.amodal_area = _measured(
            one.amodal, one.amodal_box, one.amodal_area, image
        )
    if one.occlusion is None and one.visible and one.amodal and one.amodal_area:
        one.occlusion = max(1 - (one.area or 0) / one.amodal_area, 0)
    return one


def _measured(
    code: Code | None, box: Box | None, area: float | None, image: Image
) -> tuple[Box | None, float | None]:
    if code and box is None:
        x, y, width, height = coco.to_bbox(image.rle(code)).tolist()
        box = x, y, width, height
    if area is None and box:
        area = int(coco.area(image.rle(code))) if code else box[2] * box[3]
    return box, area
