"""Showing frames as they are tracked, on a page that only this machine can open."""

import secrets
import threading
from collections.abc import Iterator
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from amodal.structures import Frame

PAGE = b"""<!doctype html><title>amodal</title><body style="margin:0;background:#111">
<img src="frames" alt="The run has ended." style="width:100vw;height:100vh;object-fit:contain">"""


class Preview(ThreadingHTTPServer):
    """Only the newest frame is drawn, and only while someone looks: no viewer slows a run."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.root = f"/{secrets.token_urlsafe(12)}/"  # keeps out other users, and other web pages
        self.url = f"http://127.0.0.1:{self.server_port}{self.root}"
        self._changed, self._drawing = threading.Condition(), threading.Lock()
        self._frame: Frame | None = None
        self._is_closed = False
        threading.Thread(target=self.serve_forever, args=[0.1], daemon=True).start()

    def show(self, frame: Frame) -> None:
        with self._changed:
            self._frame = frame
            self._changed.notify_all()

    def pictures(self) -> Iterator[bytes]:
        """JPEG files, until the preview is closed."""
        shown = None
        while True:
            with self._changed:
                while self._frame is shown and not self._is_closed:
                    self._changed.wait()
            with self._drawing:  # in turn, so that no viewer asks a file for an earlier picture
                if self._is_closed:
                    return
                shown = self._frame
                assert shown and shown.canvas
                picture = shown.canvas.encode(shown.objects, ".jpg")
            yield picture

    def close(self) -> None:
        with self._drawing, self._changed:
            self._is_closed = True
            self._changed.notify_all()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    server: Preview

    def do_GET(self) -> None:
        with suppress(ConnectionError):
            if self.path == self.server.root:
                self._begin("text/html; charset=utf-8")
                self.wfile.write(PAGE)
            elif self.path == f"{self.server.root}frames":
                self._begin("multipart/x-mixed-replace; boundary=frame")
                self.wfile.write(b"--frame\r\n")
                for picture in self.server.pictures():
                    head = f"Content-Type: image/jpeg\r\nContent-Length: {len(picture)}\r\n\r\n"
                    self.wfile.write(head.encode() + picture + b"\r\n--frame\r\n")
            else:
                self.send_error(404)

    def _begin(self, content_type: str) -> None:
        self.send_response(200)
        self.send_header("Content-Type", content_type)
        self.send_header("Cache-Control", "no-store")
        self.end_headers()

    def log_message(self, format: str, *args: object) -> None:
        """Requests are not logged."""
