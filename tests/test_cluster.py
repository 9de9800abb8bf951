"""`--cluster`, on a Ray cluster of two workers that lives on loopback."""

import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import scripted
from scripted import has_lines, record, wait_for, write_clip

import amodal

# Every Python process of the cluster runs this first.
SITE = """
import os, sys

def stay_on_loopback(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo"):
        host = arguments[0] if event.endswith("info") else arguments[1]
        host = host[0] if isinstance(host, tuple) else host
        if host not in (None, "localhost", "127.0.0.1", "::1") and not str(host).startswith("/"):
            print(os.getpid(), "outside", file=open(os.environ["BALLS_LOG"], "a"), flush=True)
            raise OSError(f"{host} is not on loopback")

sys.addaudithook(stay_on_loopback)

def build(model, weights):
    import scripted
    return scripted.build()

import amodal.models
amodal.models.build = build
"""
# The dashboard's process asks cloud metadata services where it is, whatever it is told.
HEAD = """
import sys, ray
from ray._private.node import Node

Node.start_api_server = lambda *args, **kwargs: None
cluster = ray.init("local", num_cpus=8, num_gpus=0, object_store_memory=10**8, _node_ip_address="127.0.0.1")
print(cluster.address_info["gcs_address"], flush=True)
sys.stdin.read()
"""  # noqa: E501


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    (folder / "sitecustomize.py").write_text(SITE)
    paths = [folder, Path(__file__).parent, Path(amodal.__file__).parents[1]]
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(map(str, paths)),
        "HOME": str(folder),  # where Ray keeps a token
        "BALLS_LOG": str(folder / "log"),
        "BALLS_SECONDS": "0.02",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # keeps it on loopback, on any system
        "RAY_enable_worker_prestart": "0",
        "RAY_prestart_worker_first_driver": "0",
    }
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", HEAD], env=environment, **pipes) as head:
        address = head.stdout.readline().strip()

        def start(*arguments, cwd):
            (folder / "log").touch()
            return scripted.start(
                "track", *arguments, "--cluster", address, env=environment, cwd=cwd
            )

        yield start, folder / "log"
    assert "outside" not in (folder / "log").read_text()


def test_a_batch_is_spread_and_outlives_a_killed_worker(cluster, amodal_here, balls, tmp_path):
    start, log = cluster
    clips = [write_clip(tmp_path / f"{n}.mp4", 300 if n < 2 else 20).name for n in range(6)]
    (tmp_path / "bad.mp4").write_text("no video")
    with start(*clips, "bad.mp4", cwd=tmp_path) as process:
        wait_for(has_lines(tmp_path / "runs" / "0"), process)
        (partial,) = (tmp_path / "runs" / "0").glob(".partial-*-overlay.mp4")
        victim = partial.name.split("-")[1]
        assert f"{victim} loaded" in log.read_text()
        os.kill(int(victim), signal.SIGKILL)
        out, errors = process.communicate()
    assert process.returncode == 2 and errors.count("\n") == 1 and "bad.mp4" in errors, errors
    assert out.count(" FPS on ") == 6
    loads = log.read_text().splitlines()
    assert len(loads) == len(set(loads)) and 2 <= len(loads) <= 3

    assert amodal_here("track", *(tmp_path / c for c in clips), "-o", tmp_path).returncode == 0
    for n in map(str, range(6)):
        spread, local = (scripted.contents(folder / n) for folder in (tmp_path / "runs", tmp_path))
        assert record(tmp_path / "runs" / n)["complete"] and spread.keys() == local.keys()
        assert spread["tracks.jsonl"] == local["tracks.jsonl"]


def test_ctrl_c_ends_the_workers_runs_in_order(cluster, tmp_path):
    run = tmp_path / "runs" / "long"
    with cluster[0](write_clip(tmp_path / "long.mp4", 2000), cwd=tmp_path) as process:
        wait_for(has_lines(run), process)
        process.send_signal(signal.SIGINT)
        errors = process.communicate()[1]
    assert process.returncode == 130 and errors.count("\n") == 1, errors
    assert 0 < record(run)["frames"] == len(list(amodal.read_run(run))) < 2000
    assert not record(run)["complete"] and (run / "overlay.mp4").exists()


def test_what_a_cluster_cannot_do_is_refused_in_one_line(amodal_here, clip):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        for arguments, words in (
            ((clip, "--cluster", address), "refused"),
            ((clip, "--cluster", "local"), "HOST:PORT"),
            ((clip, "--cluster", address, "--show"), "--show"),
            ((f"rtsp://me:secret@{address}/a", "--cluster", address), "files and folders only"),
        ):
            done = amodal_here("track", *arguments)
            assert done.returncode == 2 and done.stderr.count("\n") == 1 and words in done.stderr
            assert "secret" not in done.stderr
