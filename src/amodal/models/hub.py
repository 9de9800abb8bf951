"""Files from the Hugging Face hub."""

import sys
from contextlib import suppress
from logging import ERROR
from pathlib import Path

from huggingface_hub import constants, hf_hub_download, logging, try_to_load_from_cache

from amodal.errors import InputError


def download(repository: str, revision: str, name: str, notice: str | None = None) -> Path:
    """The file's place in the hub's cache. Once it is there, no network is used."""
    cached = try_to_load_from_cache(repository, name, revision=revision)
    if isinstance(cached, str):
        return Path(cached)
    if notice:
        print(notice, file=sys.stderr)
    before, constants.HF_HUB_DISABLE_TELEMETRY = constants.HF_HUB_DISABLE_TELEMETRY, True
    verbosity = logging.get_verbosity()
    logging.set_verbosity(ERROR)  # offline, it would print a line for each of its retries
    try:
        with suppress(OSError):
            return Path(hf_hub_download(repository, name, revision=revision))
    finally:
        constants.HF_HUB_DISABLE_TELEMETRY = before
        logging.set_verbosity(verbosity)
    raise InputError(
        f"{repository}: cannot be downloaded; once online, run again or fetch it with "
        f"`hf download {repository} {name} --revision {revision}`"
    )
