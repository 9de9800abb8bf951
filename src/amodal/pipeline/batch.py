"""Many sources with one set of options. The model is loaded once, when it is first needed."""

from collections.abc import Callable
from contextlib import AbstractContextManager, closing
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import av

from amodal.errors import InputError, reason
from amodal.media.opening import open_source
from amodal.pipeline.recording import Audience, Outcome, record_run

if TYPE_CHECKING:
    from amodal.pipeline.video import Pipeline


@dataclass(frozen=True)
class Loading:
    """The arguments of `Pipeline.load`."""

    model: str
    weights: str | None
    device: str
    runtime: str
    classes: str | None
    min_score: float | None
    live: bool
    every_frame: bool
    tracker: str
    one_at_a_time: bool


@dataclass(frozen=True)
class Batch:
    loading: Loading
    fps: float
    reconnect: float
    overlay: bool
    overwrite: bool

    @cached_property
    def pipeline(self) -> "Pipeline":
        from amodal.pipeline.video import Pipeline

        return Pipeline.load(**asdict(self.loading))

    def run(
        self, name: str, folder: Path, attend: Callable[[], AbstractContextManager[Audience]]
    ) -> Outcome | InputError:
        """A fault of this one source is returned. One of the model, which ends all, is raised."""
        try:
            source = open_source(name, self.fps, self.reconnect)
        except (InputError, OSError, av.FFmpegError) as error:
            return _refusal(error, folder)
        with closing(source):
            pipeline, overlay, overwrite = self.pipeline, self.overlay, self.overwrite
            try:
                with attend() as audience:
                    return record_run(
                        pipeline, source, folder, audience, overlay=overlay, overwrite=overwrite
                    )
            except (InputError, OSError, av.FFmpegError) as error:
                return _refusal(error, folder)

    def from_anywhere(self) -> "Batch":
        """With paths that hold in another working directory."""
        from amodal.models import MODELS

        model, weights = self.loading.model, self.loading.weights
        prefix = "hf:" if model.startswith("hf:") else ""
        if model not in MODELS and (path := Path(model.removeprefix(prefix))).exists():
            model = f"{prefix}{path.resolve()}"
        if weights not in (None, "random"):
            weights = str(Path(str(weights)).resolve())
        return replace(self, loading=replace(self.loading, model=model, weights=weights))


def _refusal(error: Exception, folder: Path) -> InputError:
    """A full disk names no file, and FFmpeg names a temporary one."""
    if isinstance(error, InputError):
        return error
    name = None if isinstance(error, av.FFmpegError) else getattr(error, "filename", None)
    return InputError(f"{name or folder}: {reason(error)}")
