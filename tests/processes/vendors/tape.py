"""Exchanges with a real Label Studio, recorded with nothing secret or local in them, and played back in order."""

import json
import re
from pathlib import Path

import urllib3

FOLDER = Path(__file__).with_name("recordings")
_MASKS = {
    r"eyJ[\w-]+\.[\w-]+\.[\w-]+": "a.masked.jwt",
    r"whsec_[\w+/=]+": "MASKED",
    r"\b[0-9a-f]{40}\b": "MASKED",
    r'"token": "\w+"': '"token": "MASKED"',
    r"127\.0\.0\.1:\d+": "HOST",
    r"\b[0-9a-f]{32}\b": "CAMPAIGN",
    r"Fairloop([ +])[0-9a-f]{8}\b": r"Fairloop\1CAMPAIGN",
}


def masked(value):
    text = json.dumps(value)
    for pattern, mask in _MASKS.items():
        text = re.sub(pattern, mask, text)
    return json.loads(text)


def _request(method, path, headers, body):
    return masked({"call": f"{method} {path}", "as": headers.get("authorization"), "body": json.loads(body or "null")})


class Recorder:
    def __init__(self, name, url):
        self._path, self._url, self._lines = FOLDER / f"{name}.jsonl", url, []

    def __call__(self, method, path, headers, body):
        passed = {name: headers[name] for name in ("authorization", "content-type") if name in headers}
        answer = urllib3.request(method, self._url + path, body=body, headers=passed, retries=False, timeout=120)
        response = {"status": answer.status, "date": answer.headers["Date"], "body": json.loads(answer.data or "null")}
        self._lines.append({"request": _request(method, path, headers, body), "response": masked(response)})
        return answer.status, {"Date": response["date"]}, answer.data

    def save(self):
        self._path.write_text("".join(json.dumps(line, separators=(",", ":")) + "\n" for line in self._lines))


class Player:
    """Answers only the recorded requests, in their order.

    Which rows a campaign picks is not the recording's business, so each import's ids stand in for the recorded ones.
    """

    def __init__(self, name, campaign_id):
        self.left = [json.loads(line) for line in (FOLDER / f"{name}.jsonl").read_text().splitlines()]
        self.strays = []
        self._campaign_id, self._ids = campaign_id, {}

    def __call__(self, method, path, headers, body):
        request = _request(method, path, headers, body)
        expected = self.left[0]["request"] if self.left else {}
        if path.endswith("/import") and request["call"] == expected.get("call"):
            for recorded, sent in zip(expected["body"], request["body"], strict=False):
                self._ids[recorded["data"]["item_id"]] = sent["data"]["item_id"]
        if request != json.loads(self._renamed(expected)):
            self.strays.append((request, expected))
            return 500
        response = self.left.pop(0)["response"]
        content = self._renamed(response["body"]).replace("CAMPAIGN", self._campaign_id)
        return response["status"], {"Date": response["date"]}, content.encode()

    def _renamed(self, value):
        return re.sub(r'(?<="item_id": ")[^"]+', lambda found: self._ids.get(found[0], found[0]), json.dumps(value))
