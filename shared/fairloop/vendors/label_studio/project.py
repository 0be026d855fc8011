"""The project and its labeling screen: what annotators see, and what their annotations say."""

import hashlib
import html
from typing import Any, NamedTuple
from xml.sax.saxutils import quoteattr

from fairloop.batch import Item
from fairloop.errors import InputError
from fairloop.tables.text import key
from fairloop.vendors.connections import LabelStudioSettings
from fairloop.vendors.http import VendorError
from fairloop.vendors.label_studio.api import Annotation, Api, NewTask, Project, RemoteTask

OPEN, LABELED, SKIPPED, UNREADABLE = "open", "labeled", "skipped", "unreadable"
REJECTED = "rejected"  # by a reviewer; also the `last_action` of such an annotation
_MAX_TITLE_LENGTH = 50
_DOLLAR = "$\N{ZERO WIDTH SPACE}"  # the screen would read `$name` as a variable
_WHOLE_TEXT = ".ant-table td + td { white-space: pre-wrap; overflow-wrap: anywhere; unicode-bidi: plaintext; }"

Spellings = dict[str, object]


class Task(NamedTuple):
    """What a task says of its row. A task that Fairloop did not make has no row."""

    row_id: str | None
    state: str = OPEN
    label: Any = None
    at: str = ""


class SetUp(NamedTuple):
    project: int
    identity: str
    notes: list[str]


def set_up(campaign_id: str, settings: LabelStudioSettings, instructions: str, with_webhook: bool) -> SetUp:
    """Open the labeler's project, and have it call the gateway if `with_webhook`."""
    api = Api(settings.url, settings.token)
    try:
        project = _open_project(api, campaign_id, settings, instructions)
    except VendorError as error:
        raise InputError(f"Label Studio was not connected. {error.explained}") from None
    notes = []
    try:
        if not project.is_published:  # in the paid editions, annotators see only published projects
            api.publish(project.id)
    except VendorError as error:
        notes.append(f"Publish the project in Label Studio, or annotators may not see it. {error.explained}")
    try:
        if with_webhook:
            api.set_webhook(project.id, settings.callback_url, settings.secret)
    except VendorError as error:
        notes.append(
            f"No webhook is set, so annotations come by polling alone (status {error.status}). "
            "Label Studio refuses private addresses unless its SSRF protection is off."
        )
    return SetUp(project.id, _identity(project), notes)


def _open_project(api: Api, campaign_id: str, settings: LabelStudioSettings, instructions: str) -> Project:
    """Find or make the labeler's project."""
    title = f"Fairloop {campaign_id[:8]} {settings.labeler}"[:_MAX_TITLE_LENGTH].strip()
    description = f"Fairloop campaign {campaign_id}, labeler {settings.labeler}"
    project = _known_project(api, settings) or api.find_project(title, description)
    return project or api.create_project(
        {
            "title": title,
            "description": description,
            "label_config": label_config(settings.choices),
            "expert_instruction": html.escape(instructions).replace("\n", "<br>"),
            "show_instruction": bool(instructions),
            "enable_empty_annotation": False,
            "skip_queue": "IGNORE_SKIPPED",  # a skipped row goes back to the campaign, not to the next annotator
        }
    )


def _known_project(api: Api, settings: LabelStudioSettings) -> Project | None:
    """The project that the settings name, even if it has been renamed."""
    try:
        project = api.project(settings.project) if settings.identity else None
    except VendorError as error:
        if error.status != 404:
            raise
        return None
    return project if project and _identity(project) == settings.identity else None


def _identity(project: Project) -> str:
    return hashlib.sha256(f"{project.id} {project.created_at}".encode()).hexdigest()[:16]


def _shown(choice: Any) -> str:
    return " ".join(str(choice).split()).replace("$", _DOLLAR)


def label_config(choices: list[Any]) -> str:
    options = "".join(f"<Choice value={quoteattr(_shown(choice))}/>" for choice in choices)
    return (
        f'<View><Style>{_WHOLE_TEXT}</Style><Table name="row" value="$row"/>'
        f'<Choices name="label" toName="row" choice="single" required="true">{options}</Choices></View>'
    )


def new_task(item: Item) -> NewTask:
    """Values go as text, since the screen draws `false` as a blank."""
    row = {name: "" if value is None else str(value) for name, value in item["data"].items()}
    return {"data": {"item_id": item["id"], "row": row}}


def spellings(choices: list[Any]) -> Spellings:
    """The choices, by each way in which an annotation may spell them."""
    return {key(_shown(choice)): choice for choice in choices} | {key(choice): choice for choice in choices}


def read_task(task: RemoteTask, choices: Spellings) -> Task:
    """The newest annotation that names one choice counts."""
    row_id = task.data.get("item_id")
    if not isinstance(row_id, str):
        return Task(None)
    return deciding([_read_annotation(row_id, each, choices) for each in task.annotations] or [Task(row_id)])


def deciding(tasks: list[Task]) -> Task:
    """The newest with a label or, if none has one, the newest."""
    return max(tasks, key=lambda task: (task.state == LABELED, task.at))


def _read_annotation(row_id: str, annotation: Annotation, choices: Spellings) -> Task:
    at = annotation.updated_at
    if annotation.was_cancelled:  # it may still hold a choice that was ticked before the skip
        return Task(row_id, SKIPPED, at=at)
    if annotation.last_action == REJECTED:
        return Task(row_id, REJECTED, at=at)
    try:
        ((choice,),) = [part["value"]["choices"] for part in annotation.result if part.get("from_name") == "label"]
        return Task(row_id, LABELED, choices[key(choice)], at)
    except (KeyError, TypeError, ValueError, AttributeError):  # Label Studio stores whatever it is sent
        return Task(row_id, UNREADABLE, at=at)
