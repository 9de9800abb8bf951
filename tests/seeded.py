"""Seeded weights, pictures and labels, from which the numbers in `recorded/` were computed."""

import hashlib
import re
import zlib

import numpy as np

HEIGHT, WIDTH = 150, 230  # it needs padding
SIZE = 128  # of the network's input, when it is resized
# The first pattern that a key matches gives the middle of its values, and their spread: for a
# kernel in standard deviations of its output, else as half their range. These keep deep networks
# from overflowing, and give decoding a fair number of candidates.
RULES = [
    (r"running_var|scales\.\d", 1, 0.5),
    (r"\.g$", 0.1, 0.05),
    (r"(bn3|conv3\.norm|tree\d\.bn2)\.weight", 0.15, 0.05),
    (r"bottom_up\.(stem\.conv1|stem\.stem_1/conv|base_layer\.0)\.weight", 0, 0.02),
    (r"(rpn_reg|anchor_deltas)\.weight", 0, 0.1),
    (r"(cls_logits|solo_cate|cate_pred)\.bias", -4.5, 0.2),
    (r"fcos_head\.bbox_pred\.bias", 2, 0.5),
    (r"maskiou\.bias", 0.7, 0.2),
    (r"mask_layer\.bias", 0.1, 0.2),
    (r"mask_layer\.weight", 0, 0.2),
    (r"(fc_cls|cls_score|conf_layer)\.weight", 0, 0.8),
    (r"(fc_reg|box_predictor\.bbox_pred|bbox_layer)\.weight", 0, 0.3),
    (r"(fc_embed|kernel_pred|solo_kernel|cate_pred|maskiou)\.weight", 0, 0.3),
]


def weights(key, shape):
    """Every number is random, norms and gates included, and depends on its key alone."""
    shape = tuple(shape)
    noise = np.asarray(np.random.default_rng(zlib.crc32(key.encode())).random(shape, np.float32))
    is_scale = len(shape) == 1 and key.endswith("weight")
    usual = (0, 1.2) if len(shape) > 1 else (1, 0.5) if is_scale else (0, 0.2)
    middle, spread = next((rule[1:] for rule in RULES if re.search(rule[0], key)), usual)
    if len(shape) > 1:
        spread *= (3 / np.prod(shape[1:])) ** 0.5
    noise *= np.float32(2 * spread)
    noise += np.float32(middle - spread)
    return noise


def scene(frame):
    """Ellipses that drift: a picture, then their labels, ids, visible and amodal masks."""
    rng = np.random.default_rng(7)
    y, x = np.mgrid[:HEIGHT, :WIDTH]
    picture = rng.integers(90, 140, (HEIGHT, WIDTH, 3)).astype(np.uint8)
    ids, masks = [n for n in range(4) if n != 3 - frame], []
    for n, (cx, cy, a, b) in enumerate([(70, 70, 50, 45), (120, 90, 35, 50), (185, 40, 20, 24), (30, 125, 17, 12)]):
        colour = rng.integers(0, 256, 3)
        if n in ids:
            masks.append(((x - cx - 5 * frame) / a) ** 2 + ((y - cy) / b) ** 2 < 1)
            picture[masks[-1]] = colour
    amodal = np.array(masks)
    visible = np.array([mask & ~amodal[n + 1 :].any(0) for n, mask in enumerate(amodal)])
    return picture, np.array([0, 5, 0, 11])[ids], np.array(ids), visible, amodal


def corners(masks):
    places = [np.nonzero(mask) for mask in masks]
    return np.array([[x.min(), y.min(), x.max() + 1, y.max() + 1] for y, x in places], np.float32)


def detections(frame):
    """Boxes as corners, scores, labels and embeddings of objects that come, go and repeat."""
    things = np.random.default_rng(3)
    starts, looks = things.uniform(0, 300, (14, 2)), things.normal(0, 0.7, (14, 16))
    rng = np.random.default_rng(frame)
    absent = (np.arange(14) < 2) & (5 < frame < 40)
    seen = np.repeat(np.arange(14), rng.choice(3, 14, p=(0.3, 0.5, 0.2)) * ~absent * (frame != 9))
    low = starts[seen] + frame + rng.normal(0, 6, (len(seen), 2))
    scores = np.sort(rng.uniform(0.02, 1, len(seen)))[::-1]
    order = rng.permutation(len(seen))
    embeddings = looks[seen] + rng.normal(0, 0.4, (len(seen), 16))
    return np.hstack([low, low + 60])[order], scores.copy(), seen[order] % 3, embeddings[order]


def sample(array):
    """The largest magnitude, the mean magnitude, and twelve of the values."""
    flat = np.asarray(array, np.float64).ravel()
    chosen = flat[np.random.default_rng(len(flat)).integers(len(flat), size=12)]
    return [float(f"{x:.7g}") for x in (np.abs(flat).max(), np.abs(flat).mean(), *chosen)]


def outline(mask):
    """A mask's area and its centre."""
    y, x = np.nonzero(np.asarray(mask))
    return [len(x), round(float(x.mean()), 2), round(float(y.mean()), 2)] if len(x) else [0, 0, 0]


def fingerprint(shapes):
    lines = sorted(f"{key} {list(shape)}" for key, shape in shapes.items())
    return hashlib.sha256("\n".join(lines).encode()).hexdigest()[:16]
