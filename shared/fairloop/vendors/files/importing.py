"""A file's answers, checked against the campaign and recorded. One bad line refuses them all."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from fairloop.batch import DEFAULT_LABELER, check_labeler
from fairloop.campaign import requests
from fairloop.campaign.events import LabelsReceived
from fairloop.campaign.ledger import Ledger
from fairloop.campaign.operations import Operations
from fairloop.campaign.plan import NO_LABEL
from fairloop.campaign.rows import Rows
from fairloop.errors import InputError, listing
from fairloop.tables.text import key
from fairloop.vendors.files import ImportReceipt
from fairloop.vendors.files.forms import EMPTY, SKIP
from fairloop.vendors.files.ids import AbsentIds, hint
from fairloop.vendors.files.options import ImportOptions
from fairloop.vendors.files.presets import Answers, read_answers

_MAX_PROBLEMS = 1000  # listed in an error

Pairs = list[tuple[str, Any]]  # of id and label


def import_labels(campaign: Operations, path: str | os.PathLike[str], options: ImportOptions) -> ImportReceipt:
    """Record the labels in a file. Importing it again changes nothing."""
    answers = read_answers(path, campaign.journal.plan, options)
    campaign = campaign.trial() if options.dry_run else campaign
    journal = campaign.journal
    journal.refresh()
    rows, ledger, now = journal.rows, journal.ledger, journal.clock()
    job = _Import(answers, rows, ledger, options)
    counted = job.events(now)
    events = [event for event, _ in counted]
    touched = np.array([row for event in events for row in event.rows], dtype=np.int64)
    before = ledger.labels[touched]
    if handover := job.handover(now):
        campaign.submit(handover, len(handover.rows))
    receipts = [campaign.submit(event, count) for event, count in counted]
    lease = ledger.leases.get(job.labeler)
    found: ImportReceipt = {
        "dry_run": options.dry_run,
        "lines": len(answers.ids),
        "accepted": sum(receipt["accepted"] for receipt in receipts),
        "duplicates": sum(receipt["duplicates"] for receipt in receipts),
        "skips": sum(event.labels.count(NO_LABEL) for event in events),
        "corrections": len(np.unique(touched[(before != NO_LABEL) & (before != ledger.labels[touched])])),
        "empty": answers.labels.count(EMPTY) - answers.set_aside,
        "set_aside": answers.set_aside,
        "outvoted": job.outvoted,
        "tied": job.tied,
        "restored_ids": job.restored,
        "open": len(lease.open) if lease else 0,
        "budget": {"spent": ledger.spent, "in_flight": ledger.in_flight, "left": ledger.left},
    }
    if unused := sum(receipt.get("unused", 0) for receipt in receipts):
        found["unused"] = unused
    return found


class _Import:
    def __init__(self, answers: Answers, rows: Rows, ledger: Ledger, options: ImportOptions) -> None:
        self.answers, self.rows, self.ledger, self.options = answers, rows, ledger, options
        self.labeler = self._sole_recipient() if options.labeler is None else check_labeler(options.labeler)
        self.problems: list[tuple[str, str]] = []
        self.restored: dict[str, str] = {}
        self.tied: list[str] = []
        self.outvoted = 0
        self._handed_over: list[str] = []

    def _sole_recipient(self) -> str:
        """With no labeler named, the one who was sent all of the file's rows, if just one was."""
        settings = self.ledger.settings
        if settings.votes > 1 or settings.known_answers or self.ledger.given.keys() <= {DEFAULT_LABELER}:
            return DEFAULT_LABELER
        rows = set(self.rows.locate(self.answers.ids)) - {None}
        recipients = [name for name, given in self.ledger.given.items() if rows <= given]
        return recipients[0] if rows and len(recipients) == 1 else DEFAULT_LABELER

    def events(self, now: float) -> list[tuple[LabelsReceived, int]]:
        """Each labeler's answers, and how many lines gave them."""
        events = []
        for labeler, pairs in self._by_labeler().items():
            try:
                events.append((requests.labels(self.rows, self.ledger, labeler, pairs, now), len(pairs)))
            except InputError as error:
                if not error.errors:
                    raise
                self.problems += [(problem["id"], problem["detail"]) for problem in error.errors]
        if self.problems:
            raise requests.refusal([{"id": row_id, "detail": why} for row_id, why in self.problems], _MAX_PROBLEMS)
        return events

    def handover(self, now: float) -> LabelsReceived | None:
        """With several votes a row, the batch's holder gives up the rows that its workers vote on by name."""
        pairs = [(row_id, SKIP) for row_id in self._handed_over]
        return requests.labels(self.rows, self.ledger, self.labeler, pairs, now) if pairs else None

    def _by_labeler(self) -> dict[str, Pairs]:
        by_labeler: dict[str, Pairs] = defaultdict(list)
        by_row: dict[tuple[str, int], dict[str, object]] = defaultdict(dict)
        own = self.ledger.given.get(self.labeler, set())
        for row_id, row, label, worker in self._lines():
            if row not in own and (holders := self._sent_to_others(row, worker)):
                self.problems.append((row_id, f"It was sent to {listing(holders)}. Name the labeler with --labeler."))
            elif worker and label != EMPTY:
                by_row[row_id, row][self._name(worker)] = label  # a worker's later answer corrects the earlier
            elif label != EMPTY or (self.options.skip_empty and row in own):
                by_labeler[self.labeler].append((row_id, label))
        for (row_id, row), votes in by_row.items():
            for labeler, label in self._counted(row_id, row, votes).items():
                by_labeler[labeler].append((row_id, label))
        if self.options.skip_empty and self.labeler in by_labeler:
            pairs = by_labeler[self.labeler]
            answered = {row_id for row_id, _ in by_row} | {row_id for row_id, label in pairs if label != EMPTY}
            by_labeler[self.labeler] = [pair for pair in pairs if pair[1] != EMPTY or pair[0] not in answered]
        return by_labeler

    def _name(self, worker: str | int) -> str:
        """Of a row's unnamed workers, the first is the file's labeler, as in an earlier file that had only that one."""
        return worker if isinstance(worker, str) else self.labeler if worker == 1 else f"{self.labeler} #{worker}"

    def _sent_to_others(self, row: int, worker: str | int) -> list[str]:
        """Those whose answer this would be taken for wrongly: as one more vote, or as a seed label's correction."""
        is_vote = self.ledger.settings.votes > 1 and worker in ("", 1) and self.options.labeler is None
        if not is_vote and self.ledger.seed_labels[row] == NO_LABEL:
            return []
        return [name for name, given in self.ledger.given.items() if row in given]

    def _counted(self, row_id: str, row: int, votes: dict[str, object]) -> dict[str, object]:
        """Which of several workers' answers to a row are recorded, and under whose name."""
        labeled = {worker: label for worker, label in votes.items() if key(label)}
        if not labeled:
            return {self.labeler: SKIP}
        is_known = self.ledger.seed_labels[row] != NO_LABEL
        if self.ledger.settings.votes > 1 and not is_known:
            lease = self.ledger.leases.get(self.labeler)
            if lease and row in lease.open and self.labeler not in labeled:
                self._handed_over.append(row_id)
            return labeled
        if any(key(label) not in self.rows.plan.class_codes for label in labeled.values()):
            return labeled  # to be refused
        (winner, most), *others = Counter(map(key, labeled.values())).most_common()
        if others and others[0][1] == most:
            self.tied.append(row_id)
            return {}
        self.outvoted += len(labeled) - most
        return {
            self.labeler if is_known else worker: label for worker, label in labeled.items() if key(label) == winner
        }

    def _lines(self) -> Iterator[tuple[str, int, Any, str | int]]:
        """Id, row, label and worker of each line whose id is sound."""
        answers = self.answers
        sent = set().union(*self.ledger.given.values())
        ids, located = answers.ids, self.rows.locate(answers.ids)
        doubts = self._doubts(sent, dict(zip(ids, located, strict=True)))
        if self.restored:
            ids = [self.restored.get(row_id, row_id) for row_id in ids]
            located = self.rows.locate(ids)
        for row_id, row, label, worker in zip(ids, located, answers.labels, answers.workers, strict=True):
            if row is not None and row_id not in doubts and (row in sent or self.options.allow_unsent):
                yield row_id, row, label, worker
            elif label != EMPTY:
                unknown = (
                    f"No row has this id.{hint(row_id)}" if row_id else f"A line has the label {label!r}, but no id."
                )
                unsent = "It was in no batch of this campaign. If the file is the right one, add --allow-unsent."
                self.problems.append((row_id, doubts.get(row_id) or (unknown if row is None else unsent)))

    def _doubts(self, sent: set[int], returned: dict[str, int | None]) -> dict[str, str]:
        """Restore each changed id that only one id can have been. Returns those that several can, with why."""
        absent = AbsentIds(self.rows.ids(list(sent.difference(returned.values()))))
        doubts = {}
        for row_id, row in returned.items():
            if (row in sent and not absent.fragile) or not (origins := absent.origins(row_id)):
                continue
            if row in sent or (row is not None and self.options.allow_unsent):
                origins = [row_id, *filter(self._is_unanswered, origins)]
            if len(origins) > 1:
                doubts[row_id] = (
                    f"It could be any of {listing(origins)}, which a spreadsheet does not tell apart. "
                    "Give each its own line, or export XLSX, which keeps ids as text."
                )
            elif origins != [row_id]:
                self.restored[row_id] = origins[0]
        return doubts

    def _is_unanswered(self, row_id: str) -> bool:
        (row,) = self.rows.locate([row_id])
        return row in self.ledger.holders or (row not in self.ledger.votes and row not in self.ledger.skips)
