"""Calls to other people's servers end, whatever those do."""

import socket
import threading
import time

import pytest

from fairloop.errors import InputError
from fairloop.vendors import http
from tests.vendors.receiver import CONTINUE, answering, receiving

CHUNKED = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"


@pytest.mark.parametrize(
    ("first", "repeated"),
    [(b"", b""), (b"", CONTINUE), (b"HTTP/1.1 200 OK\r\nName: ", b"a"), (CHUNKED, b"1\r\na\r\n")],
    ids=["silent", "continues", "endless header", "endless body"],
)
def test_an_answer_that_never_ends_meets_the_deadline(first, repeated):
    with answering(first, repeated) as url, pytest.raises(http.VendorError, match=r"within 0\.2 seconds") as failure:
        http.request("POST", url, b"{}", {}, 0.2)
    assert (failure.value.status, failure.value.unsent) == (None, False)
    assert "hidden" not in str(failure.value)


def test_a_server_that_never_reads_meets_the_deadline():
    with answering(b"") as url, pytest.raises(http.VendorError, match="within"):
        http.request("POST", url, bytes(2**25), {}, 0.2)


def test_a_flood_of_interim_answers_is_cut_off_before_the_deadline():
    started = time.monotonic()
    with answering(b"", CONTINUE * 1000, 0) as url, pytest.raises(http.VendorError, match=r"never ended|whole answer"):
        http.request("POST", url, b"{}", {}, 200)
    assert time.monotonic() - started < 100


def test_an_answer_that_is_cut_short_is_a_failure():
    short = b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n[1]"
    with answering(short, None) as url, pytest.raises(http.VendorError, match="whole answer"):
        http.request("GET", url, b"", {}, 30)


def test_only_the_status_is_awaited_where_the_body_is_not_read():
    with answering(CONTINUE + CHUNKED, b"1\r\na\r\n") as url:
        assert http.request("POST", url, b"{}", {}, 30, read_body=False).status == 200


def test_a_large_body_goes_both_ways_and_the_path_is_escaped():
    body = bytes(range(256)) * 10_000
    with receiving(lambda _method, path, _headers, sent: (200, {"Path": path}, sent)) as server:
        response = http.request("POST", f"{server.url}/caf\N{LATIN SMALL LETTER E WITH ACUTE}?a=1#b", body, {}, 30)
    assert (response.body, response.headers["path"]) == (body, "/caf%C3%A9?a=1")


def test_a_server_that_does_not_speak_tls_is_named():
    with answering(b"HTTP/1.1 400 No\r\n\r\n") as url, pytest.raises(http.VendorError, match="speaks HTTPS"):
        http.request("GET", url.replace("http:", "https:"), b"", {}, 30)


@pytest.mark.parametrize(
    "url", ["", "example", "ftp://example", "http://", "http://a b", "http://u:p@example", "http://[x"]
)
def test_a_bad_url_is_refused(url):
    with pytest.raises(InputError, match="URL"):
        http.check_url(url)


def test_a_refusal_is_read_though_the_server_closes_before_it_has_the_body():
    def refuse():
        with server.accept()[0] as client:
            client.recv(100)
            client.sendall(b"HTTP/1.1 413 Too Large\r\nContent-Length: 0\r\n\r\n")

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=refuse, daemon=True).start()
        assert http.request("POST", f"http://127.0.0.1:{server.getsockname()[1]}", bytes(2**25), {}, 30).status == 413
