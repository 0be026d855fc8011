"""The design's invariants, under any order of asking, answering, skipping, undoing, lapsing and revoking."""

from collections import Counter, defaultdict

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

import fairloop
from fairloop.campaign.accounts import StoppedError
from fairloop.campaign.events import BatchLeased, decode, encode
from fairloop.campaign.ledger import Ledger
from tests.people import SETTINGS, hide, people

TABLE, _ = hide(people(48), seed_rows=30)
SEEDS = dict(zip(TABLE["id"][:30], TABLE["hired"][:30], strict=True))
VALIDATION = people(80, seed=1)
NAMES = ["ann", "bob", "cyd", "dee"]
labelers, places, labels = st.sampled_from(NAMES), st.integers(0, 999), st.sampled_from(["yes", "no"])


class Labeling(RuleBasedStateMachine):
    """Four labelers with keys, and the operator. It keeps its own plain account of what was sent and what counts."""

    @initialize(
        votes=st.sampled_from([1, 1, 2, 3]),
        known=st.integers(0, 1),
        budget=st.sampled_from([7, 20, 100]),
        strategy=st.sampled_from(["falcon", "entropy"]),
        validation=st.sampled_from([None, VALIDATION]),
    )
    def begin(self, votes, known, budget, strategy, validation):
        self.now, self.votes, self.paused = 1000.0, votes, False
        self.campaign = fairloop.Campaign(
            TABLE, validation=validation, clock=lambda: self.now, **SETTINGS, budget=budget, batch_size=4,
            votes=votes, known_answers=known, strategy=strategy, lease_seconds=100,
        )  # fmt: skip
        self.operations, self.ledger = self.campaign._operations, self.campaign._journal.ledger
        self.campaign.set_bounds("dee", max_skips=5)
        self.sent = []  # (labeler, id)
        self.purchases = Counter()  # by (labeler, id): how often the row was leased to them
        self.batches = set()
        self.in_time = {}  # (labeler, id): when the lease ends, until they answer
        self.said = defaultdict(dict)  # id: {labeler: a label that counts}, newest last
        self.skipped = set()
        self.ask("ann", None)

    def cost(self):
        return self.ledger.spent + self.ledger.extra

    def standing(self):
        return self.cost(), self.ledger.labels.tolist(), self.ledger.in_flight, self.ledger.position

    def holds(self, labeler, name):
        lease = self.ledger.leases.get(labeler)
        return bool(lease) and int(name[2:]) in lease.open

    def tell(self, labeler, name, label):
        said, held, before = self.said[name], self.holds(labeler, name), self.cost()
        in_time = held or self.now <= self.in_time.get((labeler, name), 0)
        others = {who: vote for who, vote in said.items() if who != labeler}
        has_its_votes = name not in SEEDS and len(others) >= self.votes and self.expected(name)
        receipt = self.operations.tell({name: label}, labeler, only_given=True)
        counts = bool(label and receipt["accepted"] and "unused" not in receipt)
        if held:
            assert counts == bool(label)
            assert self.cost() - before == bool(label)
        elif labeler in said:  # a correction is free, and keeps its place
            assert self.cost() == before
            counts = bool(label)
        elif (labeler, name) in self.skipped:
            assert (counts, self.cost()) == (False, before)
        elif has_its_votes and not in_time:
            assert not counts
        assert abs(self.cost() - before) <= 1
        if counts or (label and self.ledger.vote_of(int(name[2:]), labeler) >= 0):
            said[labeler] = label
            self.in_time.pop((labeler, name), None)
        elif held:
            self.skipped.add((labeler, name))
        after = self.standing()
        assert self.operations.tell({name: label}, labeler, only_given=True) == {"accepted": 0, "duplicates": 1}
        assert self.standing() == after

    @rule(labeler=labelers, size=st.none() | st.integers(1, 6) | st.just(100_000))
    def only_ask(self, labeler, size):
        self.ask(labeler, size)

    def ask(self, labeler, size):
        batches = self.ledger.batches
        try:
            batch = self.operations.ask(labeler, size=size, lease_seconds=10**7, via="key")
        except StoppedError:
            assert labeler == "dee"
            return []
        finally:
            self.now += 2**-20  # so that a request that got nothing is over
        assert not (self.paused and self.ledger.batches > batches)
        if batch is None:
            assert not self.ledger.in_flight
        if not batch or not batch.ids:
            return []
        assert len(set(batch.ids)) == len(batch.ids)
        assert self.operations.ask(labeler, size=size, via="key").ids == batch.ids
        if batch.id not in self.batches:
            self.batches.add(batch.id)
            lease = self.ledger.leases[labeler]
            assert lease.expires_at <= self.now + 100
            self.in_time.update({(labeler, name): lease.expires_at for name in batch.ids})
            self.purchases.update((labeler, name) for name in batch.ids)
            self.sent += [(labeler, name) for name in batch.ids]
        for item in batch.items:
            assert set(item["data"]) == {"skill", "network", "job"}
            earlier = self.said[item["id"]]
            assert labeler not in earlier
            assert (labeler, item["id"]) not in self.skipped
            if item["id"] not in SEEDS and len(earlier) >= self.votes:  # only a tie earns a further vote
                assert self.votes > 1
                assert self.expected(item["id"]) is None
        return batch.ids

    @rule(labeler=labelers, answers=st.lists(labels | labels | st.none(), min_size=1, max_size=6))
    def ask_and_answer(self, labeler, answers):
        for name, label in zip(self.ask(labeler, None), answers, strict=False):
            self.tell(labeler, name, label)

    @rule(labeler=labelers)
    def skip_a_batch(self, labeler):
        self.ask_and_answer(labeler, [None] * 100)

    @precondition(lambda self: self.sent)
    @rule(place=places, label=labels | st.none())
    def answer_late_or_correct(self, place, label):
        self.tell(*self.sent[place % len(self.sent)], label)

    @precondition(lambda self: self.sent)
    @rule(place=places, then=st.sampled_from(["yes", "no", None, "nothing"]))
    def undo(self, place, then):
        labeler, name = self.sent[place % len(self.sent)]
        before, extra = self.cost(), self.ledger.extra
        self.operations.withdraw([name], labeler, only_given=True)
        assert self.cost() == before
        had_label = self.said[name].pop(labeler, None)
        if had_skipped := (labeler, name) in self.skipped:
            self.skipped.remove((labeler, name))
        if then != "nothing":
            self.tell(labeler, name, then)
            if had_label or had_skipped:
                assert self.ledger.extra <= extra
            if had_label:
                assert self.cost() == before - (then is None)

    @precondition(lambda self: self.sent)
    @rule(place=places)
    def the_operator_withdraws_and_the_labelers_retry(self, place):
        _, name = self.sent[place % len(self.sent)]
        before = self.cost()
        self.campaign.withdraw([name])
        for labeler, label in self.said.pop(name, {}).items():
            assert self.operations.tell({name: label}, labeler, only_given=True)["accepted"] == 0
        assert self.cost() == before

    @rule(labeler=labelers)
    def revoke(self, labeler):
        self.operations.release(labeler)
        self.campaign.status()
        assert labeler not in self.ledger.leases

    @precondition(lambda self: self.sent)
    @rule(place=places, refund=st.booleans())
    def set_aside(self, place, refund):
        labeler, _ = self.sent[place % len(self.sent)]
        had = [name for name, said in self.said.items() if said.pop(labeler, None)]
        assert self.campaign.set_aside(labeler, refund=refund) == len(had)
        self.skipped = {pair for pair in self.skipped if pair[0] != labeler}

    @rule(seconds=st.sampled_from([40, 101]))
    def wait(self, seconds):
        self.now += seconds
        self.campaign.status()

    @rule(more=st.integers(0, 5))
    def change_the_budget(self, more):
        self.campaign.update(budget=max(1, self.ledger.spent + self.ledger.in_flight + more))

    @rule(paused=st.sampled_from([True, False, False]))
    def pause_or_resume(self, paused):
        self.paused = paused
        (self.campaign.pause if paused else self.campaign.resume)()

    @precondition(lambda self: not self.paused)
    @rule()
    def with_budget_and_rows_a_willing_labeler_goes_on(self):
        held = {row for lease in self.ledger.leases.values() for row in lease.open}
        skips = Counter(name for _, name in self.skipped)
        rows = [
            name
            for row, name in enumerate(TABLE["id"])
            if name not in SEEDS and row not in held and not self.said[name] and skips[name] < 3
        ]
        ids = self.ask(newcomer := f"newcomer {self.ledger.position}", 2)
        assert ids or not rows or self.ledger.left < self.votes
        for name in ids:
            self.tell(newcomer, name, "yes")
        self.revoke(newcomer)

    def expected(self, name):
        standing = list(self.said[name].values())
        if self.votes == 1:
            return standing[-1] if standing else None
        lead = standing.count("yes") - standing.count("no")
        return "yes" if lead > 0 else "no" if lead < 0 else None

    @invariant()
    def the_budget_adds_up(self):
        ledger = self.ledger
        assert min(ledger.left, ledger.spent, ledger.extra) >= 0
        assert ledger.in_flight == sum(len(lease.open) for lease in ledger.leases.values())
        assert self.cost() + ledger.in_flight <= self.purchases.total()
        assert ledger.use_counts == np.bincount(ledger.use, minlength=4).tolist()
        assert ledger.free_count == ledger.free.sum()

    @invariant()
    def the_labels_are_those_that_count(self):
        found = [[None, "no", "yes"][code + 1] for code in self.ledger.labels.tolist()]
        assert found == [SEEDS.get(name) or self.expected(name) for name in TABLE["id"]]

    @invariant()
    def no_row_is_with_more_labelers_than_it_needs(self):
        held = Counter(row for lease in self.ledger.leases.values() for row in lease.open if row >= len(SEEDS))
        assert all(holders <= self.votes for holders in held.values())

    def teardown(self):
        if not hasattr(self, "campaign"):
            return
        self.pause_or_resume(False)
        for labeler in list(self.ledger.accounts):
            self.revoke(labeler)
        for _ in range(100):  # willing labelers bring any campaign to its end
            for labeler in ("eve", "fay", "gus", "hal"):
                for name in self.ask(labeler, 6):
                    self.tell(labeler, name, "yes")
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
TestLabeling.settings = settings(max_examples=50, stateful_step_count=30)
