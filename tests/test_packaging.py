"""Installing outside the checkout, and working offline. Dependencies come from this environment."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import amodal

ROOT = Path(__file__).parents[1]
PIP = sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"
LOCAL = "--no-deps", "--no-index", "--no-build-isolation"
NO_NETWORK = """
import os, sys
sys.addaudithook(lambda event, _: event in ("socket.connect", "socket.getaddrinfo") and os._exit(99))
"""  # noqa: E501


def run(*words, **options):
    return subprocess.run(list(map(str, words)), capture_output=True, text=True, **options)


def wheel(folder):
    run(*PIP, "wheel", *LOCAL, "--wheel-dir", folder, ROOT, check=True)
    return next(folder.glob("*.whl"))


def git_url(folder):
    """A repository of the files as they are now, less those that git is told to ignore."""
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    shutil.copytree(ROOT / "src", folder / "src")
    author = "-c", "user.name=test", "-c", "user.email=test@localhost", "-c", "commit.gpgsign=false"
    for words in (["init"], ["add", "."], [*author, "commit", "-m", "Test"]):
        run("git", *words, cwd=folder, check=True)
    return f"git+{folder.as_uri()}"


@pytest.mark.parametrize("package", [wheel, git_url])
def test_an_installed_copy_tracks_with_no_network(package, clip, tmp_path_factory):
    amodal.load(runtime="eager")  # the one download
    site, work = tmp_path_factory.mktemp("site"), tmp_path_factory.mktemp("work")
    run(
        *PIP, "install", *LOCAL, "--target", site, package(tmp_path_factory.mktemp("p")), check=True
    )
    (site / "sitecustomize.py").write_text(NO_NETWORK)
    options = {"cwd": work, "env": os.environ | {"PYTHONPATH": str(site)}}
    where = run(sys.executable, "-c", "import amodal; print(amodal.__file__)", **options)
    assert where.stdout.startswith(str(site))
    done = run(site / "bin" / "amodal", "track", clip, **options)
    assert (done.returncode, done.stderr) == (0, "")
    assert "cup" in {track.label for track in amodal.read_run(work / "runs" / "coffee").tracks()}


def test_offline_before_the_first_download_the_message_says_what_to_fetch(command, clip, tmp_path):
    offline = os.environ | {"HF_HUB_CACHE": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    done = command("track", clip, "-o", tmp_path / "runs", env=offline)
    assert done.returncode == 2 and done.stderr.count("\n") == 1
    assert "hf download facebook/detr-resnet-50 model.safetensors" in done.stderr
    assert not (tmp_path / "runs").exists()
