"""From what a user typed to the right kind of source."""

import os

from amodal.media.addresses import is_address, local_path
from amodal.media.frames import DEFAULT_RATE, Frames
from amodal.media.pictures import is_picture
from amodal.media.source import Source, Stored
from amodal.media.stream import PATIENCE, Stream
from amodal.media.video import Video


def open_source(
    source: str | int | os.PathLike[str], fps: float = DEFAULT_RATE, reconnect: float = PATIENCE
) -> Source:
    """Open a file, a folder, a camera or a URL, whose lost signal gets `reconnect` seconds."""
    if isinstance(source, int) or is_address(source):
        return Stream(str(source), reconnect)
    return open_stored(source, fps)


def open_stored(source: str | os.PathLike[str], fps: float = DEFAULT_RATE) -> Stored:
    """Open a video, a picture or a folder of frames. `fps` is for the folder, which has none."""
    path = local_path(source)
    return Frames(path, fps) if path.is_dir() or is_picture(path) else Video(path)
