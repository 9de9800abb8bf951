"""Network cameras on loopback. Frame n shows a ball at x = 30 + n, so each tells its number."""

import base64
import re
import socketserver
import struct
import threading
import time
from contextlib import suppress
from itertools import count

import av
import cv2
from scripted import RATE, SIZE, picture

USER, PASSWORD, TOKEN = "operator", "s3cr3t-pw", "t0ken-xyz"
LOGIN = base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()
SDP = b"v=0\r\ns=-\r\nt=0 0\r\nm=video 0 RTP/AVP 96\r\na=rtpmap:96 H264/90000\r\na=control:0\r\n"


def number_shown(rgb):
    moments = cv2.moments(cv2.inRange(rgb, (170, 0, 0), (255, 90, 90)))
    return round(moments["m10"] / moments["m00"]) - 30


class Camera(socketserver.ThreadingTCPServer):
    """Speaks `rtsp` (H.264) or `http` (MJPEG, or a `file`), and demands a password.

    Its connections carry `spells` frames each. After the last, it refuses all.
    """

    daemon_threads = True

    def __init__(self, scheme, spells=(10**6,), file=None, cut=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.scheme, self.spells, self.file, self.cut = scheme, list(spells), file, cut
        self.sent, self.junk = 0, False  # whether it goes on sending, but no pictures
        self.public = f"{scheme}://127.0.0.1:{self.server_address[1]}/door.cgi"
        self.url = self.public.replace("//", f"//{USER}:{PASSWORD}@") + f"?token={TOKEN}"
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def pictures(self):
        began = time.monotonic()
        for n in range(self.spells.pop(0)):
            time.sleep(max(began + n / RATE - time.monotonic(), 0))
            yield picture(30 + self.sent % 200)
            self.sent += 1


class _Handler(socketserver.StreamRequestHandler):
    def handle(self):
        with suppress(ConnectionError):
            while self.server.spells and (request := self.request_text()):
                if LOGIN not in request:
                    self.reply(request, "401 Unauthorized", 'WWW-Authenticate: Basic realm="x"')
                elif request.startswith("GET"):
                    return self.send_file(request) if self.server.file else self.send_jpegs(request)
                elif request.startswith("DESCRIBE"):
                    self.reply(request, "200 OK", f"Content-Length: {len(SDP)}", body=SDP)
                else:
                    transport = "Transport: RTP/AVP/TCP;unicast;interleaved=0-1"
                    self.reply(request, "200 OK", "Session: 1", transport)
                    if request.startswith("PLAY"):
                        return self.send_rtp()
        return None

    def request_text(self):
        return b"".join(iter(lambda: self.rfile.readline().strip(b"\r\n"), b"")).decode()

    def reply(self, request, status, *headers, body=b""):
        sequence = re.findall(r"CSeq: \d+", request)
        lines = [f"{self.server.scheme.upper()}/1.0 {status}", *sequence, *headers, "", ""]
        self.wfile.write("\r\n".join(lines).encode() + body)

    def send_file(self, request):
        content = self.server.file.read_bytes()
        length = f"Content-Length: {len(content)}"
        self.reply(request, "200 OK", length, body=content[: self.server.cut])

    def send_jpegs(self, request):
        self.reply(request, "200 OK", "Content-Type: multipart/x-mixed-replace;boundary=cut")
        for rgb in self.server.pictures():
            jpeg = cv2.imencode(".jpg", rgb[..., ::-1])[1].tobytes()
            jpeg = bytes(500) if self.server.junk else jpeg
            head = f"--cut\r\nContent-Type: image/jpeg\r\nContent-Length: {len(jpeg)}\r\n\r\n"
            self.wfile.write(head.encode() + jpeg + b"\r\n")

    def send_rtp(self):
        codec, packets = av.CodecContext.create("libx264", "w"), count()
        codec.height, codec.width = SIZE
        codec.pix_fmt, codec.framerate, codec.options = "yuv420p", RATE, {"tune": "zerolatency"}
        for n, rgb in enumerate(self.server.pictures()):
            (encoded,) = codec.encode(av.VideoFrame.from_ndarray(rgb, "rgb24"))
            units = re.split(b"\0?\0\0\1", bytes(encoded))[1:]
            for unit in units:
                kind, stamp = 96 | 128 * (unit is units[-1]), 777 + n * 90_000 // RATE
                packet = struct.pack(">BBHII", 0x80, kind, next(packets), stamp, 1) + unit
                self.wfile.write(struct.pack(">cBH", b"$", 0, len(packet)) + packet)
