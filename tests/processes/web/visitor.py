"""Two ways to visit the dashboard: real Chromium, and plain HTTP with a cookie."""

import os
import re
import shutil
from contextlib import contextmanager
from html.parser import HTMLParser
from urllib.parse import urlencode

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import sync_playwright

from tests.running import TOKEN

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-gpu", *_QUIET])


def sign_in(page, service):
    page.goto(service.url)
    page.get_by_label("Token").fill(TOKEN)
    page.keyboard.press("Enter")
    page.wait_for_url(f"{service.url}/")


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def barriers(page):
    """What axe finds serious or critical: each rule, with the elements that break it."""
    found = Axe().run(page, options={"resultTypes": ["violations"], "preload": False}).response["violations"]
    serious = (each for each in found if each["impact"] in ("serious", "critical"))
    return {each["id"]: [node["html"][:200] for node in each["nodes"][:3]] for each in serious}


def check_page(page, name):
    """It has no serious barrier, and fits a phone. With FAIRLOOP_SCREENSHOTS, pictures go to that folder."""
    assert barriers(page) == {}
    own = page.viewport_size
    for size in (own | {"width": 375}, own):
        page.set_viewport_size(size)
        assert fits(page), size
        if folder := os.environ.get("FAIRLOOP_SCREENSHOTS"):
            page.screenshot(path=f"{folder}/{name}-{size['width']}.png", full_page=True, caret="initial")


def downloaded(page, control):
    with page.expect_download() as download:
        control.click()
    return download.value.path().read_bytes()


class Visitor:
    def __init__(self, service):
        self.service, self.cookie, self.csrf = service, "", ""

    def send(self, method, path, headers=None, **options):
        headers = {"Cookie": self.cookie} | (headers or {})
        response = self.service.http(method, path, token=None, headers=headers, **options)
        self.cookie = response.headers.get("Set-Cookie", self.cookie).partition(";")[0]
        if found := re.search(rb'name="csrf" value="(\w+)"', response.data):
            self.csrf = found[1].decode()
        return response

    def get(self, path, **options):
        return self.send("GET", path, **options)

    def post(self, path, headers=None, **values):
        headers = {"Content-Type": "application/x-www-form-urlencoded"} | (headers or {})
        return self.send("POST", path, headers, body=urlencode({"csrf": self.csrf} | values, doseq=True))

    def upload(self, path, content):
        return self.send("POST", path, fields={"csrf": self.csrf, "file": ("table.csv", content)})

    def signed_in(self):
        self.get("/sign-in")
        assert self.post("/sign-in", token=TOKEN).status == 303
        self.get("/campaigns/new")
        return self


class Parsed(HTMLParser):
    """A page's tags and its text, as a parser other than the templates' sees them."""

    def __init__(self, page):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(page if isinstance(page, str) else page.data.decode())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts += [data.strip()] if data.strip() else []

    @property
    def text(self):
        return " ".join(self.texts)

    def after(self, text):
        return self.texts[self.texts.index(text) + 1]
