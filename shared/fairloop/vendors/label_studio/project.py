"""The project and its labeling screen: what annotators see, and what their annotations say."""

import hashlib
import html
from typing import Any, NamedTuple
from xml.sax.saxutils import quoteattr

from fairloop.arrays import Json
from fairloop.tables.text import key
from fairloop.vendors.label_studio.api import Api
from fairloop.vendors.wire import VendorError

OPEN, LABELED, SKIPPED, UNREADABLE = "open", "labeled", "skipped", "unreadable"
_MAX_TITLE_LENGTH = 50
_DOLLAR = "$\N{ZERO WIDTH SPACE}"  # the screen would read `$name` as a variable


class Task(NamedTuple):
    """What a task says of its row. A task that Fairloop did not make has no row."""

    row_id: str | None
    state: str = OPEN
    label: Any = None
    at: str = ""


def open_project(api: Api, campaign_id: str, labeler: str, choices: list[Any], instructions: str, known: Json) -> Json:
    """The labeler's project, made unless it exists. Returns its `project` number and its lasting `identity`."""
    title = f"Fairloop {campaign_id[:8]} {labeler}"[:_MAX_TITLE_LENGTH].strip()
    description = f"Fairloop campaign {campaign_id}, labeler {labeler}"
    project = _still_there(api, known) or api.find_project(title, description)
    project = project or api.create_project(
        {
            "title": title,
            "description": description,
            "label_config": label_config(choices),
            "expert_instruction": html.escape(instructions).replace("\n", "<br>"),
            "show_instruction": bool(instructions),
            "enable_empty_annotation": False,
            "skip_queue": "IGNORE_SKIPPED",  # a skipped row goes back to the campaign, not to the next annotator
        }
    )
    return {"project": project["id"], "identity": _identity(project)}


def _still_there(api: Api, known: Json) -> Json | None:
    """The project of an earlier definition, even if it has been renamed."""
    try:
        project = api.project(known["project"]) if known else None
    except VendorError as error:
        if error.status != 404:
            raise
        return None
    return project if project and _identity(project) == known["identity"] else None


def _identity(project: Json) -> str:
    return hashlib.sha256(f"{project['id']} {project['created_at']}".encode()).hexdigest()[:16]


def _shown(choice: Any) -> str:
    return " ".join(str(choice).split()).replace("$", _DOLLAR)


def label_config(choices: list[Any]) -> str:
    options = "".join(f"<Choice value={quoteattr(_shown(choice))}/>" for choice in choices)
    return (
        '<View><Table name="row" value="$row"/>'
        f'<Choices name="label" toName="row" choice="single" required="true">{options}</Choices></View>'
    )


def new_task(item: Json) -> Json:
    """Values go as text, since the screen draws `false` as a blank."""
    row = {name: "" if value is None else str(value) for name, value in item["data"].items()}
    return {"data": {"item_id": item["id"], "row": row}}


def spellings(choices: list[Any]) -> dict[str, Any]:
    return {key(_shown(choice)): choice for choice in choices} | {key(choice): choice for choice in choices}


def read_task(task: Json, choices: dict[str, Any]) -> Task:
    """The newest annotation that names one choice stands. `choices` is from `spellings`."""
    row_id = task["data"].get("item_id")
    if not isinstance(row_id, str):
        return Task(None)
    return standing([_read_annotation(row_id, each, choices) for each in task["annotations"]] or [Task(row_id)])


def standing(tasks: list[Task]) -> Task:
    return max(tasks, key=lambda task: (task.state == LABELED, task.at))


def _read_annotation(row_id: str, annotation: Json, choices: dict[str, Any]) -> Task:
    at = annotation["updated_at"]
    if annotation["was_cancelled"]:  # it may still hold a choice that was ticked before the skip
        return Task(row_id, SKIPPED, at=at)
    try:
        ((choice,),) = [part["value"]["choices"] for part in annotation["result"] if part.get("from_name") == "label"]
        return Task(row_id, LABELED, choices[key(choice)], at)
    except (KeyError, TypeError, ValueError, AttributeError):  # Label Studio stores whatever it is sent
        return Task(row_id, UNREADABLE, at=at)
