"""A stand-in for Label Studio's paid editions, after their API reference. No test has met a real one."""

import json
import re
from email.utils import formatdate
from urllib.parse import parse_qs, urlsplit

from tests.vendors.files.tools import annotation


class PaidEdition:
    """One project, which starts unpublished. Imports wait in `jobs` until `finish` is called."""

    def __init__(self):
        self.project, self.tasks, self.jobs = None, [], []
        self.refusals = {}  # by method and path
        self.max_bytes = 2**30

    def __call__(self, method, path, _headers, body):
        url = urlsplit(path)
        if len(body) > self.max_bytes:
            return 413, {}, b"<html>Request Entity Too Large</html>"
        call = f"{method} {url.path}"
        status, answer = self.refusals.get(call) or self._answer(call, parse_qs(url.query), json.loads(body or "0"))
        return status, {"Date": formatdate(usegmt=True)}, json.dumps(answer).encode()

    def _answer(self, call, query, body):
        if call == "GET /api/projects/":
            return 200, {"results": [self.project] if self.project else []}
        if call == "POST /api/projects/":
            self.project = body | {"id": 1, "created_at": "2027-01-05T10:00:00Z", "is_published": False}
            return 201, self.project
        if call in ("GET /api/projects/1/", "PATCH /api/projects/1/"):
            self.project |= body or {}
            return 200, self.project
        if call == "POST /api/projects/1/import":
            self.jobs.append({"status": "created", "error": None, "tasks": body})
            return 201, {"import": len(self.jobs)}
        if job := re.fullmatch(r"GET /api/projects/1/imports/(\d+)/", call):
            return 200, self.jobs[int(job[1]) - 1]
        assert call == "GET /api/tasks/", call
        asked = query["include"][0].split(",")
        tasks = [task | {"annotations": [_only(each, asked) for each in task["annotations"]]} for task in self.tasks]
        return 200, {"total": len(tasks), "tasks": tasks}

    def finish(self, error=None):
        job = self.jobs[-1]
        for task in [] if error else job["tasks"]:
            self.tasks.append(task | {"id": len(self.tasks) + 1, "annotations": []})
        job |= {"status": "failed" if error else "completed", "error": error}

    def annotate(self, place, label, last_action):
        self.tasks[place]["annotations"] = [annotation(label, last_action=last_action)]
        return self.tasks[place]["data"]["item_id"]


def _only(record, names):
    return {name: value for name, value in record.items() if name in names}
