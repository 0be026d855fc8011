"""The design's invariants, under any order of asking, answering, expiring and changing."""

from collections import Counter, defaultdict

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

import fairloop
from fairloop.campaign.events import BatchLeased, decode, encode
from fairloop.campaign.ledger import Ledger
from tests.people import SETTINGS, hide, people

TABLE, _ = hide(people(60), seed_rows=30)
SEEDS = dict(zip(TABLE["id"][:30], TABLE["hired"][:30], strict=True))
VALIDATION = people(80, seed=1)
NAMES = ["ann", "bob", "cyd", "dee"]
labelers, places, labels = st.sampled_from(NAMES), st.integers(0, 999), st.sampled_from(["yes", "no"])


class Labeling(RuleBasedStateMachine):
    """Beside the campaign, it keeps its own plain account of who was sent what, and who said what."""

    @initialize(
        votes=st.sampled_from([1, 1, 2, 3]),
        known=st.integers(0, 1),
        budget=st.sampled_from([7, 20, 100]),
        strategy=st.sampled_from(["falcon", "auto"]),
        validation=st.sampled_from([None, VALIDATION]),
    )
    def begin(self, votes, known, budget, strategy, validation):
        self.now, self.votes, self.paused = 1000.0, votes, False
        self.campaign = fairloop.Campaign(
            TABLE, validation=validation, clock=lambda: self.now, **SETTINGS, budget=budget, batch_size=4,
            votes=votes, known_answers=known, strategy=strategy, lease_seconds=100,
        )  # fmt: skip
        self.ledger = self.campaign._journal.ledger
        self.sent = []  # (labeler, id)
        self.said = defaultdict(dict)  # id: {labeler: label, or None once withdrawn}, newest last
        self.ask("ann", None)

    def cost(self):
        return self.ledger.spent + self.ledger.extra

    def tell(self, labeler, answers):
        before = self.cost()
        first_answers = sum(label is not None and labeler not in self.said[name] for name, label in answers.items())
        self.campaign.tell(answers, labeler)
        assert self.cost() - before == first_answers
        for name, label in answers.items():
            if label is not None and self.said[name].get(labeler) != label:
                self.said[name].pop(labeler, None)
                self.said[name][labeler] = label
        after = self.cost(), self.ledger.labels.tolist(), self.ledger.in_flight
        assert self.campaign.tell(answers, labeler) == {"accepted": 0, "duplicates": len(answers)}
        assert (self.cost(), self.ledger.labels.tolist(), self.ledger.in_flight) == after

    @rule(labeler=labelers, size=st.none() | st.integers(1, 6))
    def only_ask(self, labeler, size):
        self.ask(labeler, size)

    def ask(self, labeler, size):
        batches = self.ledger.batches
        batch = self.campaign.ask(labeler, size=size)
        assert not (self.paused and self.ledger.batches > batches)
        if batch is None:
            assert not self.ledger.in_flight
            return []
        assert len(set(batch.ids)) == len(batch.ids)
        assert self.campaign.ask(labeler, size=size).ids == batch.ids
        for item in batch.items:
            assert set(item["data"]) == {"skill", "network", "job"}
            earlier = self.said[item["id"]]
            assert labeler not in earlier
            if item["id"] not in SEEDS and len(earlier) >= self.votes:  # only a tie earns a further vote
                assert self.votes > 1
                assert self.expected(item["id"]) is None
        self.sent += [(labeler, name) for name in batch.ids]
        return batch.ids

    @rule(labeler=labelers, answers=st.lists(labels | labels | st.none(), min_size=1, max_size=6))
    def ask_and_answer(self, labeler, answers):
        self.tell(labeler, dict(zip(self.ask(labeler, None), answers, strict=False)))

    @precondition(lambda self: self.sent)
    @rule(place=places, label=labels | st.none())
    def answer_late_or_correct(self, place, label):
        labeler, name = self.sent[place % len(self.sent)]
        self.tell(labeler, {name: label})

    @precondition(lambda self: self.sent)
    @rule(place=places, everyone=st.booleans())
    def withdraw(self, place, everyone):
        labeler, name = self.sent[place % len(self.sent)]
        before = self.cost()
        self.campaign.withdraw([name], None if everyone else labeler)
        assert self.cost() == before
        if name not in SEEDS:
            self.said[name].update({who: None for who in self.said[name] if everyone or who == labeler})

    @rule(seconds=st.sampled_from([40, 101]))
    def wait(self, seconds):
        self.now += seconds

    @rule(more=st.integers(0, 5))
    def change_the_budget(self, more):
        self.campaign.update(budget=max(1, self.ledger.spent + self.ledger.in_flight + more))

    @rule(paused=st.sampled_from([True, False, False]))
    def pause_or_resume(self, paused):
        self.paused = paused
        (self.campaign.pause if paused else self.campaign.resume)()

    def expected(self, name):
        standing = [label for label in self.said[name].values() if label]
        if self.votes == 1:
            return standing[-1] if standing else None
        lead = standing.count("yes") - standing.count("no")
        return "yes" if lead > 0 else "no" if lead < 0 else None

    @invariant()
    def the_budget_adds_up(self):
        ledger = self.ledger
        assert ledger.left >= 0
        assert ledger.in_flight == sum(len(lease.open) for lease in ledger.leases.values())
        assert self.cost() == sum(map(len, self.said.values()))
        assert ledger.use_counts == np.bincount(ledger.use, minlength=4).tolist()
        assert ledger.free_count == ledger.free.sum()

    @invariant()
    def no_row_is_with_more_labelers_than_it_needs(self):
        held = Counter(row for lease in self.ledger.leases.values() for row in lease.open if row >= len(SEEDS))
        assert all(holders <= self.votes for holders in held.values())

    def teardown(self):
        if not hasattr(self, "campaign"):
            return
        exported = self.campaign.labels()
        bought = {name: label for name in list(self.said) if name not in SEEDS and (label := self.expected(name))}
        assert dict(zip(exported["id"], exported["label"], strict=True)) == SEEDS | bought
        self.pause_or_resume(False)
        for _ in range(200):  # willing labelers bring any campaign to its end
            for labeler in NAMES:
                self.tell(labeler, dict.fromkeys(self.ask(labeler, None), "yes"))
            if self.ledger.finished:
                break
        assert self.campaign.status()["state"] == "finished"
        self.each_reward_is_credited_once_to_its_arm()
        replayed = Ledger(self.campaign._journal.data.plan.settings, self.ledger.seed_labels)
        for event in self.campaign._journal.events():
            replayed.apply(decode(encode(event)))
        assert (replayed.spent, replayed.extra, replayed.finished) == (
            self.ledger.spent, self.ledger.extra, self.ledger.finished,
        )  # fmt: skip
        assert replayed.use.tolist() == self.ledger.use.tolist()

    def each_reward_is_credited_once_to_its_arm(self):
        batches = [event for event in self.campaign._journal.events() if isinstance(event, BatchLeased)]
        rewarded = [reward.batch for reward in self.ledger.history.rewards]
        assert len(rewarded) == len(set(rewarded)) == self.campaign._journal.selection.credited
        for reward in self.ledger.history.rewards:
            assert reward.arm in [pick.arm for pick in batches[reward.batch - 1].picks]


TestLabeling = Labeling.TestCase
TestLabeling.settings = settings(max_examples=60, stateful_step_count=30)
