"""Opening a camera or a URL."""

import errno
import ssl
import sys

import av
from av.container import InputContainer

from amodal.errors import InputError, reason
from amodal.media.addresses import SCHEMES, public
from amodal.media.decoding import LIMITS

TIMEOUTS = 10.0, 5.0  # seconds to connect, and of silence after which a connection has dropped
NETWORK = {
    "protocol_whitelist": "http,https,httpproxy,tcp,tls,udp,rtp,crypto",  # never a local file
    "rtsp_flags": "prefer_tcp",  # lost UDP packets smear the picture
    "analyzeduration": "1000000",  # microseconds
    "tls_verify": "1",
}


def connect(address: str) -> InputContainer:
    name, format, options = _camera(int(address)) if address.isdecimal() else _url(address)
    try:
        return av.open(name, "r", format, options | LIMITS, timeout=TIMEOUTS)
    except av.FFmpegError as error:
        cause = "no answer" if isinstance(error, av.ExitError) else reason(error)
        if error.errno == errno.EIO and name.startswith(("https:", "rtsps:")):
            cause += "; if its certificate is its own, name that in SSL_CERT_FILE"
    # Raised out here, so that it keeps no link to FFmpeg's error, which holds the whole address.
    raise InputError(f"{public(address)}: cannot be opened: {cause}")


def _url(address: str) -> tuple[str, None, dict[str, str]]:
    scheme, rest = address.split("://", 1)
    if scheme.lower() not in SCHEMES:
        raise InputError(f"{public(address)}: a stream must be one of {', '.join(SCHEMES)}")
    trusted = ssl.get_default_verify_paths().cafile
    return f"{scheme.lower()}://{rest}", None, NETWORK | ({"ca_file": trusted} if trusted else {})


def _camera(number: int) -> tuple[str, str, dict[str, str]]:
    system = sys.platform
    if system == "darwin":
        return f"{number}:none", "avfoundation", {"framerate": "30"}
    if system == "win32":
        devices = av.enumerate_input_devices("dshow")
        names = [device.name for device in devices if "video" in device.media_types]
        if number >= len(names):
            raise InputError(f"camera {number}: this machine has {len(names)}, counted from 0")
        return f"video={names[number]}", "dshow", {}
    return f"/dev/video{number}", "v4l2", {}
