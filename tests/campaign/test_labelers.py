"""No labeler spoils a campaign. `tests/processes/service/test_labelers.py` runs these stories with keys, over HTTP."""

import numpy as np
import pytest

import fairloop
from fairloop.campaign import events
from fairloop.campaign.ledger import Ledger
from fairloop.campaign.settings import load_settings
from fairloop.errors import FairloopError, InputError, NotFoundError
from tests.people import SETTINGS, hide, people

TABLE, ANSWERS = hide(people(600), 40)
PLAIN = SETTINGS | {"budget": 100, "strategy": "entropy", "validation": people(100, seed=1)}


class Key:
    """A labeler's calls, as the gateway makes them for a key."""

    def __init__(self, campaign, labeler):
        self.operations, self.labeler = campaign._operations, labeler

    def ask(self, wait=None, **options):
        return self.operations.ask(self.labeler, via="key", **options)

    def tell(self, labels):
        return self.operations.tell(labels, self.labeler, only_given=True)

    def withdraw(self, ids):
        return self.operations.withdraw(ids, self.labeler, only_given=True)


class InProcess:
    now = 1000.0
    key = Key

    def start(self, table=TABLE, **settings):
        return fairloop.Campaign(table, clock=lambda: self.now, **PLAIN | settings)

    def lapse(self, campaign):
        self.now += 1
        assert not campaign.status()["budget"]["in_flight"]

    def revoke(self, campaign, labeler):
        campaign.release(labeler)

    def log_length(self, campaign):
        return sum(isinstance(event, events.Answers) for event in campaign._journal.events())


@pytest.fixture
def place():
    return InProcess()


def all_say(label, ids):
    return dict.fromkeys(ids, label)


def cost(campaign):
    budget = campaign.status()["budget"]
    assert budget["spent"] + budget["in_flight"] + budget["left"] == budget["total"]
    return budget["spent"], budget["extra"]


def bought(campaign):
    labels = campaign.labels()
    return {name: label for name, label in zip(labels["id"], labels["label"], strict=True) if name >= "0-0040"}


def about(campaign, labeler):
    return next(each for each in campaign.labelers()["labelers"] if each["labeler"] == labeler)


def work(key, label="yes"):
    """Answer until the campaign ends. Returns the ids."""
    ids = []
    while batch := key.ask(wait=30):
        assert batch.ids
        key.tell(all_say(label, batch.ids))
        ids += batch.ids
    return ids


def skip_until_stopped(key):
    seen = []
    with pytest.raises(FairloopError, match="max_skips"):  # noqa: PT012
        for _ in range(30):
            seen += (ids := key.ask(size=100).ids)
            key.tell(all_say(None, ids))
    return seen


def test_a_batchs_order_tells_no_group(place):
    campaign = place.start(TABLE.assign(hired=None), classes=["no", "yes"], budget=400, validation=None)
    groups = TABLE.set_index("id")["sex"][campaign.ask(size=200).ids].to_numpy()
    assert 0.35 < (groups[1:] == groups[:-1]).mean() < 0.65


def test_the_first_batch_is_not_of_one_group(place):
    table = TABLE.assign(hired=None, sex=np.where(TABLE.index % 6, "M", "F"))
    campaign = place.start(table, classes=["no", "yes"], budget=400, validation=None)
    assert table.set_index("id")["sex"][campaign.ask().ids].value_counts().tolist() == [5, 5]


def test_a_key_has_bounds_that_only_the_operator_can_raise(place):
    campaign = place.start(lease_seconds=3600)
    ann, bob = place.key(campaign, "ann"), place.key(campaign, "bob")
    greedy, plain = ann.ask(size=100_000, lease_seconds=31_622_400), bob.ask()
    assert (len(greedy.ids), len(plain.ids)) == (25, 10)
    assert greedy.expires_at <= plain.expires_at
    assert campaign.set_bounds("ann", max_rows=40, max_lease_seconds=7200) == {
        "max_rows": 40, "max_lease_seconds": 7200, "max_skips": 100,
    }  # fmt: skip
    ann.tell(all_say("yes", greedy.ids))
    raised = ann.ask(size=100_000, lease_seconds=31_622_400)
    assert (len(raised.ids), raised.expires_at > plain.expires_at) == (40, True)
    with pytest.raises(InputError, match="max_rows"):
        campaign.set_bounds("ann", max_rows=0)


def test_a_tiny_lease_makes_one_batch(place):
    campaign = place.start()
    assert place.key(campaign, "ann").ask(lease_seconds=1e-6).id == campaign.status()["batches"] == 1


def test_a_revoked_keys_rows_return_and_it_is_owed_no_vote(place):
    campaign = place.start(TABLE[:50], votes=3)
    keys = {name: place.key(campaign, name) for name in ("ann", "bob", "cyd", "dee")}
    ids = keys["dee"].ask().ids
    place.revoke(campaign, "dee")
    assert campaign.status()["budget"]["in_flight"] == 0
    for name, label in (("ann", "yes"), ("bob", "yes"), ("cyd", None)):
        keys[name].tell(all_say(label, keys[name].ask().ids))
    assert keys["ann"].ask(wait=30) is None
    assert bought(campaign) == all_say("yes", ids)


def test_skipping_without_end_stops_the_key_and_not_the_campaign(place):
    campaign = place.start()
    seen = skip_until_stopped(ann := place.key(campaign, "ann"))
    assert len(set(seen)) == len(seen) == 100
    assert (campaign.status()["state"], about(campaign, "ann")["stopped"]) == ("running", True)
    campaign.set_bounds("ann", max_skips=110)
    ann.tell(all_say(None, ann.ask().ids))
    labeled = work(place.key(campaign, "bob"))
    assert len(labeled) == 100
    assert set(labeled[:10]) <= set(seen)


def test_a_key_that_skips_the_whole_pool_finishes_nothing(place):
    campaign = place.start(TABLE[:50])
    ann = place.key(campaign, "ann")
    ann.tell(all_say(None, ann.ask().ids))
    assert ann.ask(wait=0.3).ids == []
    assert campaign.status()["state"] != "finished"
    assert len(work(place.key(campaign, "bob"))) == 10


def test_an_ordinary_vendor_skips_some_rows_and_still_comes_to_the_end(place):
    campaign = place.start(TABLE[:100])
    ann, skipped = place.key(campaign, "ann"), []
    while batch := ann.ask(size=20):
        ann.tell(all_say("no", batch.ids[6:]) | all_say(None, batch.ids[:6]))
        skipped += batch.ids[:6]
    assert sorted(work(place.key(campaign, "bob"))) == sorted(skipped)
    assert cost(campaign) == (60, 0)


def test_a_skip_gives_up_the_row(place):
    campaign = place.start(budget=20)
    seen = skip_until_stopped(ann := place.key(campaign, "ann"))
    assert ann.tell(all_say("yes", seen)) == {"accepted": 100, "duplicates": 0, "unused": 100}
    assert (cost(campaign), bought(campaign)) == ((0, 0), {})
    ann.withdraw(seen)
    assert ann.tell(all_say("yes", seen))["unused"] == 80
    assert (cost(campaign), len(bought(campaign))) == ((20, 0), 20)


@pytest.mark.parametrize("votes", [1, 3])
def test_a_late_answer_is_kept_and_replaces_nobodys(place, votes):
    campaign = place.start(TABLE[:50], budget=10 * votes, votes=votes)
    ann = place.key(campaign, "ann")
    ids = ann.ask(lease_seconds=1).ids
    place.lapse(campaign)
    for name, label in [("bob", "yes"), ("cyd", "yes"), ("dee", "no")][:votes]:
        key = place.key(campaign, name)
        key.tell(all_say(label, key.ask().ids))
    assert ann.tell(all_say("no", ids)) == {"accepted": 10, "duplicates": 0, "unused": 10}
    assert (bought(campaign), cost(campaign)) == (all_say("yes", ids), (10 * votes, 10))
    assert campaign.answers().query("labeler == 'ann'")["label"].tolist() == ["no"] * 10
    assert about(campaign, "ann")["unused"] == 10


def test_a_late_answer_does_not_undo_the_work_of_the_rows_new_holder(place):
    campaign = place.start(TABLE[:50])
    ann, bob = place.key(campaign, "ann"), place.key(campaign, "bob")
    ids = ann.ask(lease_seconds=1).ids
    place.lapse(campaign)
    assert sorted(bob.ask().ids) == sorted(ids)
    ann.tell(all_say("no", ids))
    assert bob.tell(all_say("yes", ids)) == {"accepted": 10, "duplicates": 0}
    for label in ("yes", "no"):
        ann.tell(all_say(label, ids))
    assert (bought(campaign), cost(campaign)) == (all_say("yes", ids), (10, 10))


def test_a_late_file_says_that_its_labels_do_not_count(place, tmp_path):
    campaign = place.start(TABLE[:50])
    ids = campaign.ask("acme").ids
    campaign.release("acme")
    work(place.key(campaign, "bob"))
    (tmp_path / "late.csv").write_text("\n".join(["id,label", *(f"{name},no" for name in ids)]))
    assert campaign.import_labels(tmp_path / "late.csv", labeler="acme")["unused"] == 10
    assert bought(campaign) == all_say("yes", ids)


def test_withdrawn_rows_can_be_bought_again(place):
    campaign = place.start(TABLE[:50], budget=10)
    ids = work(ann := place.key(campaign, "ann"))
    ann.withdraw(ids)
    campaign.update(budget=20)
    assert sorted(work(ann, "no")) == sorted(ids)
    assert (bought(campaign), cost(campaign)) == (all_say("no", ids), (20, 0))


def test_answer_undo_skip_is_a_plain_skip(place):
    campaign = place.start(TABLE[:41], votes=3, budget=3)
    ann, *others = (place.key(campaign, name) for name in ("ann", "bob", "cyd", "dee"))
    (name,) = ann.ask().ids
    ann.tell({name: "no"})
    ann.withdraw([name])
    ann.tell({name: None})
    assert (cost(campaign), about(campaign, "ann")["skipped"]) == ((0, 0), 1)
    for key, label in zip(others, ("yes", "no", "yes"), strict=True):
        key.tell(all_say(label, key.ask().ids))
    assert (bought(campaign), cost(campaign)) == ({name: "yes"}, (3, 0))


@pytest.mark.parametrize("next_batch_first", [False, True])
def test_skip_undo_answer_stays_within_the_budget(place, next_batch_first):
    campaign = place.start(budget=10)
    ann = place.key(campaign, "ann")
    *ids, last = ann.ask().ids
    ann.tell(all_say("yes", ids) | {last: None})
    if next_batch_first:
        ann.ask()
    ann.withdraw([last])
    assert ("unused" in ann.tell({last: "no"})) == next_batch_first
    work(ann)
    assert (len(bought(campaign)), cost(campaign)) == (10, (10, 0))


def test_undo_withdraws_a_known_answer_as_it_does_any_other(place):
    campaign = place.start(known_answers=1)
    ann = place.key(campaign, "ann")
    ids = ann.ask().ids
    ann.tell(all_say("yes", ids))
    assert about(campaign, "ann")["known_answers"]["rows"] == 1
    assert ann.withdraw(ids) == {"accepted": 10, "duplicates": 0}
    assert (about(campaign, "ann")["known_answers"]["rows"], about(campaign, "ann")["withdrawn"]) == (0, 10)
    assert ann.tell(all_say("no", ids)) == {"accepted": 10, "duplicates": 0}
    assert cost(campaign) == (10, 0)


@pytest.mark.parametrize("named", [None, "ann"])
def test_a_retry_does_not_bring_back_what_the_operator_withdrew(place, named):
    campaign = place.start()
    ann = place.key(campaign, "ann")
    ann.tell(labels := all_say("yes", ann.ask().ids))
    campaign.withdraw(list(labels), named)
    assert ann.tell(labels) == {"accepted": 0, "duplicates": 10}
    assert (bought(campaign), cost(campaign)) == ({}, (10, 0))


def test_the_operator_releases_any_batch(place):
    campaign = place.start(budget=10)
    ids = campaign.ask("acme").ids
    assert (campaign.release("acme"), campaign.release("acme")) == (10, 0)
    assert sorted(work(place.key(campaign, "bob"))) == sorted(ids)
    with pytest.raises(NotFoundError, match="'acme', 'bob'"):
        campaign.release("amce")


def test_answers_that_are_set_aside_are_labeled_again_by_others(place):
    campaign = place.start(budget=30, known_answers=1)
    junk, bob = place.key(campaign, "junk"), place.key(campaign, "bob")
    bob.tell(good := all_say("yes", bob.ask().ids))
    ids = work(junk, "no")
    assert campaign.set_aside("junk", refund=True) == len(ids) == 20
    assert campaign.set_aside("junk", refund=True) == 0
    assert junk.tell(all_say("yes", ids))["unused"] == 20
    assert (set(bought(campaign)) <= set(good), cost(campaign)) == (True, (10, 0))
    work(bob)
    assert bought(campaign).items() >= {(name, "yes") for name in [*good, *ids] if name >= "0-0040"}
    assert len(campaign.answers().query("labeler == 'junk' and label == 'no'")) == 20
    assert (about(campaign, "junk")["set_aside"], about(campaign, "junk")["answered"]) == (20, 0)


def test_duplicates_cost_nothing_lasting(place):
    campaign = place.start()
    ann = place.key(campaign, "ann")
    first, second, third, *_ = ann.ask().ids
    for _ in range(3):
        ann.tell({first: "yes", second: None})
        ann.withdraw([third] * 1000)
    assert ann.tell({first: "yes", third: "no"}) == {"accepted": 1, "duplicates": 1}
    assert (place.log_length(campaign), len(campaign.answers())) == (2, 3)


def test_changing_answers_without_end_is_refused(place):
    campaign = place.start()
    ann = place.key(campaign, "ann")
    ids = ann.ask().ids
    with pytest.raises(InputError, match="changed too often"):  # noqa: PT012
        for label in ["yes", "no"] * 20:
            ann.tell(all_say(label, ids))
    assert len(campaign.answers()) == 200
    assert ann.tell(all_say("no", ids)) == {"accepted": 0, "duplicates": 10}


def test_rows_and_offers_without_ids_count_once_when_sent_twice(place):
    table = TABLE.drop(columns="id")
    campaign = place.start(table[:100], id_column=None, stream_rate=0.5)
    for _ in range(2):
        campaign.add_rows(table[100:110])
    assert campaign.status()["rows"]["unlabeled"] == 70
    offers = [table[start : start + 20].drop(columns="hired") for start in (200, 220)]
    first = [campaign.offer(rows) for rows in offers]
    assert [campaign.offer(rows) for rows in offers] == first
    sent = [name for ids in first for name in ids if name]
    assert len(set(sent)) == len(sent) == campaign.status()["rows"]["unlabeled"] - 70 > 0


class TestTheLedgerAlone:
    """Of a campaign with six free rows and a budget of four."""

    def folded(self, *log):
        ledger = Ledger(load_settings(SETTINGS | {"budget": 4}), np.full(6, -1, dtype=np.int8))
        for event in log:
            ledger.apply(events.decode(events.encode(event)))
        return ledger

    def batch(self, labeler, *rows):
        return events.BatchLeased(labeler, 0, 10, [events.PickedRows(list(rows), "", None, None)])

    @pytest.mark.parametrize(
        ("rules", "labels", "cost", "free"), [(1, [0, 1, -1], (3, 1), 2), (2, [1, -1, -1], (2, 1), 5)]
    )
    def test_answers_replay_under_the_rules_of_their_time(self, rules, labels, cost, free):
        def said(labeler, rows, labels):
            return events.LabelsReceived(labeler, labels, at=20, rows=rows, rules=rules, outsider=rules > 1)

        ledger = self.folded(
            self.batch("ann", 0, 1, 2, 3),
            said("ann", [1, 2, 3], [-1, 1, -1]),
            events.LeasesExpired(10, [1]),
            self.batch("bob", 0),
            said("bob", [0], [1]),
            said("ann", [0, 1], [0, 1]),
            events.LabelsWithdrawn("ann", at=20, rows=[2], rules=rules),
        )
        assert (ledger.labels[:3].tolist(), (ledger.spent, ledger.extra), ledger.free_count) == (labels, cost, free)

    def test_a_batch_that_crosses_with_a_release_is_dropped(self):
        asked = events.BatchRequested("ann", 10, None, None, 0)
        assert not self.folded(asked, events.LabelerReleased(0, "ann"), self.batch("ann", 0)).in_flight
