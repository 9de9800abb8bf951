"""Importing libraries that report their use, so that they do not."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def without_telemetry() -> Iterator[None]:
    """OpenVINO and NNCF bind a silent stand-in when they cannot import their telemetry package.
    ONNX Runtime reads a variable as it starts."""
    earlier = sys.modules.get("openvino_telemetry")
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    try:
        yield
    finally:
        del sys.modules["openvino_telemetry"]
        if earlier:
            sys.modules["openvino_telemetry"] = earlier
