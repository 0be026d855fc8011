"""Small HTTP servers on loopback that stand for the other side."""

import socket
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

CONTINUE = b"HTTP/1.1 100 Continue\r\n\r\n"


class Receiver(ThreadingHTTPServer):
    """Keeps each request's headers and body in `received`, and answers as `respond` says.

    `respond(method, path, headers, body)` returns a status, or (status, headers, body), or None to hang up.
    """

    def __init__(self, respond):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.received = []
        self.respond = respond or (lambda *_: 204)


def unchunked(stream):
    body = b""
    while size := int(stream.readline().partition(b";")[0], 16):
        body += stream.read(size + 2)[:-2]
    stream.readline()
    return body


class _Handler(BaseHTTPRequestHandler):
    def _serve(self):
        headers = {name.lower(): value for name, value in self.headers.items()}
        if "expect" in headers:
            self.wfile.write(CONTINUE)
        is_chunked = headers.get("transfer-encoding") == "chunked"
        body = unchunked(self.rfile) if is_chunked else self.rfile.read(int(headers.get("content-length", 0)))
        respond = self.server.respond
        self.server.received.append((headers, body))
        answer = respond(self.command, self.path, headers, body)
        if answer is None:
            return
        status, extra, content = (answer, {}, b"") if isinstance(answer, int) else answer
        with suppress(ConnectionError):
            self.send_response_only(status)
            for name, value in ({"Content-Length": len(content)} | extra).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

    do_GET = do_HEAD = do_PUT = do_POST = do_PATCH = do_DELETE = _serve


@contextmanager
def receiving(respond=None):
    with Receiver(respond) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@contextmanager
def answering(first, repeated=b"", pause=0.01):
    """A server that sends `first`, then `repeated` without end. With `repeated` None, it ends its answer there."""
    done = threading.Event()

    def serve():
        with suppress(OSError), server.accept()[0] as client:
            client.sendall(first)
            if repeated is None:
                client.shutdown(socket.SHUT_WR)
            while not done.wait(pause):
                client.sendall(repeated or b"")

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=serve, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.getsockname()[1]}/hidden"
        finally:
            done.set()
