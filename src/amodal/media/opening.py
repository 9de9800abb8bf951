"""From what a user typed to the right kind of source."""

import os

from amodal.media.frames import DEFAULT_RATE, Frames
from amodal.media.pictures import is_picture
from amodal.media.source import Source, local_path
from amodal.media.video import Video


def open_source(source: str | os.PathLike[str], fps: float = DEFAULT_RATE) -> Source:
    """Open a video, a picture or a folder of frames. `fps` is for the folder, which has none."""
    path = local_path(source)
    return Frames(path, fps) if path.is_dir() or is_picture(path) else Video(path)
