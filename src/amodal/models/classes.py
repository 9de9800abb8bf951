"""The classes of COCO, whose ids have gaps, of SAIL-VOS and of YouTube-VIS."""

_NAMES = """
person, bicycle, car, motorcycle, airplane, bus, train, truck, boat, traffic light, fire hydrant,
stop sign, parking meter, bench, bird, cat, dog, horse, sheep, cow, elephant, bear, zebra, giraffe,
backpack, umbrella, handbag, tie, suitcase, frisbee, skis, snowboard, sports ball, kite,
baseball bat, baseball glove, skateboard, surfboard, tennis racket, bottle, wine glass, cup, fork,
knife, spoon, bowl, banana, apple, sandwich, orange, broccoli, carrot, hot dog, pizza, donut, cake,
chair, couch, potted plant, bed, dining table, toilet, tv, laptop, mouse, remote, keyboard,
cell phone, microwave, oven, toaster, sink, refrigerator, book, clock, vase, scissors, teddy bear,
hair drier, toothbrush
"""
_UNUSED = {12, 26, 29, 30, 45, 66, 68, 69, 71, 83}

COCO_CATEGORIES = dict(
    zip(map(str.strip, _NAMES.split(",")), sorted(set(range(1, 91)) - _UNUSED), strict=True)
)

# In the order of their ids, each with VATrack's weight for it in the class loss.
SAILVOS_WEIGHTS = {
    "person": 0.1, "car": 0.8, "motorcycle": 12.5, "truck": 7.0, "bird": 15.5, "dog": 16.0,
    "handbag": 9.5, "suitcase": 20.8, "bottle": 0.9, "cup": 0.9, "bowl": 3.5, "chair": 0.8,
    "potted plant": 1.5, "bed": 17.8, "dining table": 1.9, "tv": 3.4, "laptop": 104.0,
    "cell phone": 4.4, "bag": 1.8, "bin": 1.4, "box": 0.35, "door": 0.8, "road barrier": 1.3,
    "stick": 3.3,
}  # fmt: skip
SAILVOS_CATEGORIES = {name: id for id, name in enumerate(SAILVOS_WEIGHTS, 1)}

_YOUTUBE_VIS = (
    "person", "giant_panda", "lizard", "parrot", "skateboard", "sedan", "ape", "dog", "snake",
    "monkey", "hand", "rabbit", "duck", "cat", "cow", "fish", "train", "horse", "turtle", "bear",
    "motorbike", "giraffe", "leopard", "fox", "deer", "owl", "surfboard", "airplane", "truck",
    "zebra", "tiger", "elephant", "snowboard", "boat", "shark", "mouse", "frog", "eagle",
    "earless_seal", "tennis_racket",
)  # fmt: skip
YOUTUBE_VIS_CATEGORIES = {name: id for id, name in enumerate(_YOUTUBE_VIS, 1)}
