import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from pycocotools import mask as coco

from amodal import Instances, Mask
from amodal.data import rle
from amodal.data.dataset import Image
from amodal.data.formats.fields import read_code
from amodal.data.scene import Cutout, Scene
from amodal.media.warp import draw_mask, similarity, warp_mask
from amodal.structures.boxes import box_iou, suppress

seeded = settings(derandomize=True, deadline=None, max_examples=200)
sizes = st.tuples(st.integers(1, 12), st.integers(1, 12))
frames = arrays(bool, sizes)
pairs = sizes.flatmap(lambda size: st.tuples(arrays(bool, size), arrays(bool, size)))


@seeded
@given(pairs)
def test_set_operations_equal_those_on_full_frames(pair):
    a, b = pair
    first, second = map(Mask.from_array, pair)
    assert np.array_equal(first, a) and first.area == a.sum()
    assert first & second == Mask.from_array(a & b)
    assert first | second == Mask.from_array(a | b)
    assert first - second == Mask.from_array(a & ~b)
    assert first.iou(second) == (a & b).sum() / max((a | b).sum(), 1)


@seeded
@given(frames, st.integers(-14, 14), st.integers(-14, 14))
def test_shifting_and_clipping_equal_slicing(frame, x, y):
    height, width = frame.shape
    expected = np.pad(frame, 14)[14 - y : 14 - y + height, 14 - x : 14 - x + width]
    mask = Mask.from_array(frame)
    assert mask.shifted(x, y).clipped() == Mask.from_array(expected)
    assert warp_mask(mask, similarity(x, y)).clipped() == Mask.from_array(expected)
    points = np.argwhere(np.ones_like(frame))[:, ::-1] + 0.5
    assert np.array_equal(mask.shifted(x, y).holds(points), expected.ravel())


@seeded
@given(frames, st.sampled_from([1, 3, 70]))
def test_run_length_codes_equal_those_of_pycocotools(frame, zoom):
    frame = frame.repeat(zoom, 0).repeat(zoom, 1)
    theirs, mask = coco.encode(np.asfortranarray(frame, np.uint8)), Mask.from_array(frame)
    assert rle.encode(mask) == {"size": theirs["size"], "counts": theirs["counts"].decode()}
    assert rle.decode(theirs) == mask


def test_uncompressed_codes_and_polygons_are_read():
    assert rle.decode({"size": [2, 3], "counts": [1, 3, 2]}) == Mask.from_array(
        [[0, 1, 0], [1, 1, 0]]
    )
    image = Image(1, "a.jpg", (20, 30))
    square = image.mask(read_code([[2, 3, 12, 3, 12, 8, 2, 8], [1, 1]], image))
    assert (square.box, square.area) == ((2, 3, 10, 5), 50)


@pytest.mark.parametrize("counts", [[1, 2], [9, -3], "", "1b"])
def test_a_bad_code_is_refused(counts):
    with pytest.raises(ValueError, match=r"run.length"):
        rle.decode({"size": [2, 3], "counts": counts})


@pytest.mark.parametrize("size", [(100, 200), (4000, 300), (2160, 3840)])
def test_probabilities_land_on_their_window(size):
    grid = np.zeros((40, 40), np.float32)
    grid[10:30, 20:30] = 1
    height, width = size
    mask = draw_mask(grid, np.array([0.1 * width, 0.2 * height, 0.8 * width, 0.4 * height]), size)
    assert mask.box == pytest.approx((0.5 * width, 0.3 * height, 0.2 * width, 0.2 * height), abs=2)


def test_box_overlap_equals_that_of_pycocotools():
    a, b = np.random.default_rng(0).uniform(1, 20, (2, 30, 4))
    assert box_iou(a, b) == pytest.approx(coco.iou(a, b, [0] * 30))


def test_a_suppressed_box_suppresses_no_other():
    boxes = np.array([[0, 0, 10, 10], [3, 0, 10, 10], [6, 0, 10, 10]], float)
    assert suppress(box_iou(boxes, boxes), 0.5) == [0, 2]


def test_instances_take_masks_in_the_usual_forms():
    frame = np.zeros((5, 8))
    frame[1:3, 2:7] = 1
    forms = [frame > 0, (255 * frame).astype(np.uint8), 0.1 + 0.8 * frame, Mask.from_array(frame)]
    instances = Instances.from_masks(forms, "abcd", [1, 1, 1, 1])
    assert instances.boxes.tolist() == [[2, 1, 5, 2]] * 4
    assert instances.amodal is None and instances.embeddings is None
    with pytest.raises(ValueError, match="one of each"):
        Instances.from_masks(forms, "abc", [1, 1, 1, 1])


def test_a_scene_knows_exactly_what_shows():
    scene = Scene(np.zeros((60, 90, 3), np.uint8))
    for id, x in enumerate((30, 50, 40), 1):
        square = Cutout(np.full((30, 30, 3), 80 * id, np.uint8), Mask.from_array(np.ones((30, 30))))
        behind = scene.objects[1] if id == 3 else None
        scene.paste(square, square.placed(x, 30, 1), id, behind, softness=0.1)
    for obj in scene.objects:
        assert obj.amodal.area == 900
        assert obj.visible == Mask.from_array(scene.picture[..., 0] == 80 * obj.id)
    assert [obj.visible.area for obj in scene.objects] == [300, 900, 300]
