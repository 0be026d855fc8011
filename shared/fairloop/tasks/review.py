"""Calls for a campaign's owner: looking through the labels, correcting one, and a vendor's files."""

from dataclasses import dataclass
from typing import Literal

from fairloop.campaign.agreement import Agreement
from fairloop.campaign.ledger import Ledger
from fairloop.campaign.plan import NO_LABEL
from fairloop.errors import InputError, NotFoundError
from fairloop.store.calls import call
from fairloop.store.runner import Context
from fairloop.tables.text import key
from fairloop.tasks.bodies import Body, body_of
from fairloop.vendors.files import ImportReceipt
from fairloop.vendors.files.batches import batch_writer
from fairloop.vendors.files.importing import import_labels
from fairloop.vendors.files.options import ImportOptions

OWNER = "campaign owner"
PAGE_ROWS = 20
Selection = Literal["labeled", "tied", "awaited"]


@dataclass(frozen=True)
class ReviewedRow:
    id: str
    cells: dict[str, object]  # those that labelers see
    label: str | None
    votes: dict[str, str]


@dataclass(frozen=True)
class Refusal:
    detail: str
    file_id: str  # of a copy, to try again with other options


def _selected(ledger: Ledger, selection: Selection, labeler: str) -> list[int]:
    """Newest first, and then the labels that came with the table."""
    rows = [
        row
        for row, votes in reversed(ledger.votes.items())
        if (votes.get(labeler, NO_LABEL) != NO_LABEL if labeler else ledger.leaders(row))
    ]
    if selection == "tied":
        return [row for row in rows if len(ledger.leaders(row)) > 1]
    if selection == "awaited":
        return [row for row in (rows if labeler else ledger.awaiting) if row in ledger.awaiting]
    seeds = [] if labeler else (ledger.seed_labels != NO_LABEL).nonzero()[0].tolist()
    return list(dict.fromkeys(rows + seeds))


@call
def review_rows(
    context: Context, campaign_id: str, selection: Selection, labeler: str, row_id: str, page: int
) -> tuple[list[ReviewedRow], int]:
    """A page of the selected rows, or of just the one with `row_id`; and how many there are in all."""
    journal = context.journals[campaign_id]
    journal.refresh()
    ledger, names = journal.ledger, list(map(str, journal.plan.classes))
    found = _selected(ledger, selection, labeler)
    if row_id:
        found = [row for row in journal.rows.locate([row_id]) if row is not None and row in found]
    rows = found[page * PAGE_ROWS : (page + 1) * PAGE_ROWS]
    return [
        ReviewedRow(
            item["id"],
            dict(item["data"]),
            None if ledger.labels[row] == NO_LABEL else names[ledger.labels[row]],
            {name: names[vote] for name, vote in ledger.votes.get(row, {}).items() if vote != NO_LABEL},
        )
        for row, item in zip(rows, journal.rows.items(rows, journal.shown, written=True), strict=True)
    ], len(found)


@call(exclusive="corrections")
def correct_label(context: Context, campaign_id: str, row_id: str, label: str, was: str) -> None:
    """Give the owner's vote, and withdraw those that would outvote it. `was` is the label that the owner saw."""
    campaign = context.campaign(campaign_id)
    journal, ledger, codes = campaign.journal, campaign.journal.ledger, campaign.journal.plan.class_codes
    journal.refresh()
    (row,), wanted = journal.rows.locate([row_id]), codes.get(key(label))
    if row is None or wanted is None:
        raise InputError(f"This campaign has no row {row_id!r}, or no label {label!r}.")
    if ledger.labels[row] == wanted:
        return
    if ledger.labels[row] != codes.get(key(was), NO_LABEL):
        raise InputError(f"The label of row {row_id} changed after you opened the page. Look at it again.")
    if ledger.vote_of(row, OWNER) == wanted:  # it has been overtaken, and the same vote again would be a retry
        campaign.withdraw([row_id], OWNER)
    campaign.tell({row_id: label}, OWNER)
    for labeler, vote in list(ledger.votes.get(row, {}).items()):
        if ledger.labels[row] != wanted != vote:
            campaign.withdraw([row_id], labeler)


@call
def labeler_report(context: Context, campaign_id: str) -> Agreement:
    return context.campaign(campaign_id).labelers()


@call
def batch_file(context: Context, campaign_id: str, labeler: str, name: str, preset: str | None) -> Body:
    """The rows that a labeler holds, as a file of the kind that its `name` or the `preset` says."""
    campaign = context.campaign(campaign_id)
    campaign.journal.refresh()
    if not campaign.journal.ledger.lease_of(labeler, campaign.journal.clock()) or not (batch := campaign.ask(labeler)):
        raise NotFoundError(f"{labeler} holds no rows now. Make a new batch.")
    return body_of(context, batch_writer(name, preset)(batch), "application/octet-stream")


@call(exclusive="label-files")
def import_or_keep(
    context: Context, campaign_id: str, file_id: str, options: ImportOptions
) -> tuple[ImportReceipt | None, Refusal | None]:
    """Import a file of labels. One that is refused is kept, for as long as any file that nobody takes."""
    campaign, transit = context.campaign(campaign_id), context.store.transit
    try:
        with transit.taken_as_file(file_id) as path:
            try:
                return import_labels(campaign, path, options), None
            except InputError as error:
                with path.open("rb") as file:
                    return None, Refusal(str(error), transit.put(file))
    except NotFoundError:
        raise InputError("That file has been imported already, or has expired. Attach it again.") from None
