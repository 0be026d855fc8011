"""Buckets that allow little, against a stand-in that answers as S3's API reference says."""

import io
import re
from email.utils import formatdate
from urllib.parse import parse_qs, urlsplit

import pytest

from fairloop.errors import FairloopError, NotFoundError, NotReadyError
from fairloop.store.tables import TableStore
from tests.people import SETTINGS, hide, people, play
from tests.running import serving
from tests.vendors.receiver import receiving, unchunked


class Bucket:
    """`tables`, for a user with no `s3:ListBucket`: a key that is absent gives 403, not 404."""

    def __init__(self):
        self.objects, self.parts, self.denied = {}, {}, set()

    def __call__(self, method, path, headers, body):
        url = urlsplit(path)
        (name, _, key), query = url.path[1:].partition("/"), parse_qs(url.query, keep_blank_values=True)
        if name != "tables":
            return _error(404, "NoSuchBucket", method)
        if method in self.denied or not key or (method in ("GET", "HEAD") and key not in self.objects):
            return _error(403, "AccessDenied", method)
        about = {"ETag": '"1"', "Last-Modified": formatdate(usegmt=True)}
        if method == "HEAD":
            return 200, about | {"Content-Length": len(self.objects[key])}, b""
        if method == "GET":
            first, last = map(int, re.findall(r"\d+", headers["range"]))
            size = len(self.objects[key])
            return 206, about | {"Content-Range": f"bytes {first}-{last}/{size}"}, self.objects[key][first : last + 1]
        if method == "DELETE":
            self.objects.pop(key, None)
            return 204
        if method == "PUT":
            body = unchunked(io.BytesIO(body)) if "aws-chunked" in headers.get("content-encoding", "") else body
            (self.parts if "uploadId" in query else self.objects)[key] = body
            return 200, about, b""
        if "uploadId" in query:
            self.objects[key] = self.parts.pop(key)
            return 200, {}, b"<CompleteMultipartUploadResult><ETag>1</ETag></CompleteMultipartUploadResult>"
        return 200, {}, b"<InitiateMultipartUploadResult><UploadId>1</UploadId></InitiateMultipartUploadResult>"


def _error(status, code, method):
    return status, {}, b"" if method == "HEAD" else f"<Error><Code>{code}</Code><Message>No</Message></Error>".encode()


@pytest.fixture
def s3():
    with receiving(Bucket()) as server:
        yield server


def settings(s3, bucket="tables"):
    url = f"s3://{bucket}/fairloop?endpoint_override=127.0.0.1:{s3.server_port}&scheme=http&region=us-east-1"
    keys = {"AWS_ACCESS_KEY_ID": "an-access-key", "AWS_SECRET_ACCESS_KEY": "a-secret-key"}
    return keys | {"FAIRLOOP_TABLES_URL": url, "AWS_EC2_METADATA_DISABLED": "true"}


def test_a_campaign_lives_and_is_deleted_in_a_bucket_that_cannot_be_listed(s3, tmp_path):
    table, answers = hide(people(200))
    with serving(tmp_path / "data", **settings(s3)) as service:
        campaign = service.client.create(table, **SETTINGS, budget=10, strategy="random")
        play(campaign, answers)
        with pytest.raises(NotFoundError):
            service.client.call("DELETE", f"/v1/tables/{'0' * 32}")
        with pytest.raises(NotReadyError, match="s3:ListBucket"):
            service.client.call("GET", "/v1/tables")
        assert service.cli("backup", tmp_path / "backup.zip").returncode == 0

        spare = service.client.upload(people(20))
        s3.respond.denied = {"HEAD", "GET", "PUT", "POST", "DELETE"}
        assert service.http("DELETE", f"/v1/tables/{spare}").status == 503, "lost access is not absence"
        s3.respond.denied = set()
        service.client.call("DELETE", f"/v1/tables/{spare}")
        campaign.delete()
        assert list(s3.respond.objects) == ["fairloop/"]  # Arrow marks the empty folder


@pytest.mark.parametrize(
    ("bucket", "denied", "cause"),
    [("tabels", "", r"'tabels'.*does not exist"), ("tables", "DELETE", r"DeleteObject fails.*s3:DeleteObject")],
)
def test_a_bucket_that_cannot_be_used_is_named_at_the_start(s3, monkeypatch, bucket, denied, cause):
    for name, value in settings(s3, bucket).items():
        monkeypatch.setenv(name, value)
    s3.respond.denied = {denied}
    with pytest.raises(FairloopError, match=cause):
        TableStore().check()
