"""A folder of frames, or one picture, as a source."""

import math
from collections.abc import Generator
from contextlib import closing
from pathlib import Path

from amodal.errors import DamagedInputError, InputError
from amodal.media.pictures import list_pictures, read_picture
from amodal.media.source import Still, Stored

DEFAULT_RATE = 25.0


class Frames(Stored):
    def __init__(self, path: Path, rate: float = DEFAULT_RATE) -> None:
        if not (math.isfinite(rate) and 0.001 <= rate <= 10_000):
            raise InputError(f"fps {rate}: must be between 0.001 and 10000")
        super().__init__(path)
        self.rate = rate
        self.paths = list_pictures(path) if path.is_dir() else [path]
        self.length = len(self.paths)
        with closing(self.read()) as stills:
            self.size = next(stills).rgb.shape[:2]

    def files(self) -> list[Path]:
        return self.paths

    def read(self) -> Generator[Still, None, None]:
        faults: list[str] = []
        count, start, shape = 0, 0, None
        for place, path in enumerate(self.paths):
            try:
                rgb = read_picture(path)
            except InputError as error:
                faults.append(str(error))
                continue
            if shape is None:
                start, shape = place, rgb.shape
            if rgb.shape != shape:
                faults.append(f"{path}: is not {shape[1]}x{shape[0]}, as the first frame is")
                continue
            yield Still(count, (place - start) / self.rate, rgb)
            count += 1
        if not count:
            raise InputError(faults[0])
        if faults:
            raise DamagedInputError(f"{faults[0]}; {len(faults)} of {self.length} frames left out")
