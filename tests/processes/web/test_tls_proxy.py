"""The pages through real nginx, set up as docs/operations.md says."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import trustme
from playwright.sync_api import expect

from fairloop.cli.supervisor import free_port
from tests.people import people
from tests.processes.web.desk import labels_of, press, small_campaign
from tests.running import TOKEN, eventually

NGINX = shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin")
MANUAL = Path(__file__).parents[3] / "docs" / "operations.md"


@pytest.fixture
def proxy(service, tmp_path):
    if NGINX is None:
        pytest.skip("nginx is not installed")
    address = f"127.0.0.1:{free_port()}"
    trustme.CA().issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "tls.pem")
    server = re.search(r"```nginx\n(.*?)```", MANUAL.read_text(), re.DOTALL)[1]
    server = re.sub(r"/etc/\S+\.pem", "tls.pem", server).replace("443", address)
    server = re.sub(r"http://127\.0\.0\.1:\d+", service.url, server)
    folders = "".join(f"{use}_temp_path {use};" for use in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    alone = "daemon off; master_process off; pid nginx.pid; events {}"
    (tmp_path / "nginx.conf").write_text(f"{alone} http {{ access_log off; {folders} {server} }}")
    with subprocess.Popen([NGINX, "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"]) as process:
        try:
            eventually(lambda: process.poll() is not None or (tmp_path / "nginx.pid").exists())
            assert process.poll() is None
            yield f"https://{address}"
        finally:
            process.terminate()


def test_sign_in_upload_invite_and_label(service, browser, proxy):
    campaign, asked = small_campaign(service), []
    with browser.new_context(ignore_https_errors=True) as context:
        context.on("request", lambda request: asked.append(request.url))
        page = context.new_page()
        page.goto(f"{proxy}/audit")
        page.get_by_label("Token").fill(TOKEN)
        page.keyboard.press("Enter")
        page.wait_for_url(f"{proxy}/audit")
        assert [(cookie["secure"], cookie["httpOnly"]) for cookie in context.cookies()] == [(True, True)]

        table = people(200).assign(notes="so " * 2000).to_csv(index=False)  # over nginx's default limit of 1 MiB
        page.get_by_label("File").set_input_files({"name": "a.csv", "mimeType": "text/csv", "buffer": table.encode()})
        page.get_by_role("button", name="Upload").click()
        expect(page.get_by_role("heading", name="Set up the audit")).to_be_visible()

        page.goto(f"{proxy}/campaigns/{campaign.id}/labelers")
        page.get_by_label("Labeler's name").first.fill("ann")
        page.get_by_role("button", name="Make a key").click()
        page.goto(page.get_by_label("Send them this link").input_value())
        given = {press(page, "2"): "yes" for _ in range(4)}  # past the first batch
    assert labels_of(campaign) == given
    assert [url for url in asked if not url.startswith(proxy)] == []
