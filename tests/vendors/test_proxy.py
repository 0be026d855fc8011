"""Calls through a proxy, with the proxy and the server both on loopback."""

import base64
import os
import select
import socket
import socketserver
import ssl
import threading
from contextlib import suppress

import pytest
import trustme

from fairloop.vendors import http
from tests.vendors.receiver import Receiver, answering, receiving

CREDENTIALS = f"Basic {base64.b64encode(b'ann:p@ss').decode()}"


@pytest.fixture(autouse=True)
def no_proxies(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture
def secure(monkeypatch):
    """An HTTPS server, whose certificate is trusted."""
    authority, context, trusting = (
        trustme.CA(),
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER),
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
    )
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.configure_trust(trusting)
    monkeypatch.setattr(http, "_tls_context", lambda: trusting)
    with Receiver(None) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def tunnel(secure):
    """A proxy that joins any `CONNECT` to that one server, and keeps the requests in `heads`."""

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            proxy.heads.append(b"".join(iter(self.rfile.readline, b"\r\n")).decode())
            with socket.create_connection(secure.server_address) as server, suppress(OSError):
                self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
                other = {server: self.request, self.request: server}
                while data := (source := select.select(list(other), [], [])[0][0]).recv(2**16):
                    other[source].sendall(data)

    with socketserver.TCPServer(("127.0.0.1", 0), Handler) as proxy:
        proxy.heads = []
        threading.Thread(target=proxy.serve_forever, args=(0.02,), daemon=True).start()
        yield proxy
        proxy.shutdown()


def test_https_is_tunneled_and_the_certificate_is_still_checked(secure, tunnel, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", f"ann:p%40ss@127.0.0.1:{tunnel.server_address[1]}")
    assert http.request("POST", f"https://127.0.0.1:{secure.server_port}/hidden", b"[1]", {}, 30).status == 204
    ((headers, body),), (head,) = secure.received, tunnel.heads
    assert (body, headers["host"]) == (b"[1]", f"127.0.0.1:{secure.server_port}")
    assert "proxy-authorization" not in headers
    assert head.startswith(f"CONNECT 127.0.0.1:{secure.server_port} ")
    assert CREDENTIALS in head
    with pytest.raises(http.VendorError, match=r"TLS with .* through the proxy"):
        http.request("POST", f"https://localhost:{secure.server_port}", b"[1]", {}, 30)


@pytest.mark.parametrize(
    ("no_proxy", "is_direct"),
    [
        ("", False),
        ("other.example,10.0.0.0/8", False),
        ("a.example, 127.0.0.1", True),
        ("127.0.0.0/8", True),
        ("*", True),
    ],
)
def test_http_goes_to_the_proxy_unless_the_host_is_exempt(monkeypatch, no_proxy, is_direct):
    with receiving() as server, receiving(lambda _, path, *__: (200, {}, path.encode())) as proxy:
        monkeypatch.setenv("HTTP_PROXY", proxy.url.replace("//", "//ann:p%40ss@"))
        monkeypatch.setenv("NO_PROXY", no_proxy)
        response = http.request("POST", f"{server.url}/hook?a=1", b"{}", {}, 30)
    ((headers, _),) = server.received + proxy.received
    assert response.body.decode() == ("" if is_direct else f"{server.url}/hook?a=1")
    assert headers.get("proxy-authorization") == (None if is_direct else CREDENTIALS)
    assert server.url.endswith(headers["host"])


@pytest.mark.parametrize(
    ("first", "repeated", "cause"),
    [
        (b"HTTP/1.1 407 Who?\r\n\r\n", b"", "The proxy answered 407"),
        (b"HTTP/1.1 200 OK\r\n", b"Name: a\r\n", "through the proxy"),
        (b"HTTP/1.1 200 OK\r\n\r\n", b"", "through the proxy"),
        (b"nonsense\r\n", b"", "through the proxy"),
    ],
    ids=["refuses", "endless headers", "silent tunnel", "no proxy"],
)
def test_a_proxy_that_fails_is_named_within_the_deadline(monkeypatch, first, repeated, cause):
    with answering(first, repeated) as proxy, receiving() as server:
        monkeypatch.setenv("HTTPS_PROXY", proxy.replace("//", "//ann:hidden@"))
        with pytest.raises(http.VendorError, match=cause) as failure:
            http.request("POST", server.url.replace("http", "https"), b"{}", {}, 30 if b"407" in first else 0.2)
    assert failure.value.unsent
    assert "hidden" not in str(failure.value)


def test_a_kind_of_proxy_that_cannot_be_used_is_never_passed_by(monkeypatch):
    with receiving() as server:
        monkeypatch.setenv("HTTP_PROXY", server.url.replace("http", "socks5"))
        with pytest.raises(http.VendorError, match="HTTP_PROXY must be"):
            http.request("POST", server.url, b"{}", {}, 30)
    assert not server.received
