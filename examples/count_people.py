"""Count people without counting twice: someone who passes behind a pillar keeps their id.

usage: python examples/count_people.py VIDEO [CLASS]
"""

import sys

import amodal

video, label = sys.argv[1], sys.argv[2] if len(sys.argv) > 2 else "person"
ids, most = set(), 0
for frame in amodal.track(video, classes=[label]):
    ids |= {obj.id for obj in frame.objects}
    most = max(most, len(frame.objects))  # those who are hidden just now count too
print(f"{len(ids)} in all, at most {most} at once")
