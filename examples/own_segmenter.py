"""Make any segmenter an amodal tracker. This one finds what is red, and uses no network.

usage: python examples/own_segmenter.py VIDEO
"""

import sys

import av
import cv2

import amodal


def segment(rgb):
    red = cv2.inRange(rgb, (170, 0, 0), (255, 90, 90))
    _, pieces, stats, _ = cv2.connectedComponentsWithStats(red)
    masks = [pieces == n for n, area in enumerate(stats[:, cv2.CC_STAT_AREA]) if n and area > 100]
    return amodal.Instances.from_masks(masks, ["red thing"] * len(masks), [1.0] * len(masks))


tracker = amodal.Tracker()
with av.open(sys.argv[1]) as video:
    for picture in video.decode(video=0):
        rgb = picture.to_ndarray(format="rgb24")
        frame = tracker.update(rgb, segment(rgb), picture.time)
        for obj in frame.objects:
            print(f"{frame.time:.2f} s: {obj.label} {obj.id} is {obj.state} at x={obj.box[0]:.0f}")
