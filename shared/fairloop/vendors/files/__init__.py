"""Batches and labels as files, for vendors who work by e-mail, spreadsheet or export."""

from typing import NotRequired, TypedDict

PRESETS = ("ground-truth", "mturk", "prodigy", "labelbox", "label-studio")


class BudgetCounts(TypedDict):
    spent: int
    in_flight: int
    left: int


class ImportReceipt(TypedDict):
    """What importing a file of labels did or, in a dry run, would do."""

    dry_run: bool
    lines: int
    accepted: int  # new answers
    duplicates: int  # answers that were already known
    skips: int
    unused: NotRequired[int]  # late labels that are kept in the history only, if there are any
    corrections: int  # rows whose label changed
    empty: int  # lines with no label
    set_aside: int  # rejected work, and labels that a machine gave
    outvoted: int
    tied: list[str]  # ids left unlabeled because their workers tied
    restored_ids: dict[str, str]  # as sent, by what a spreadsheet made of them
    open: int  # rows of the labeler's batch that are still unanswered
    budget: BudgetCounts
