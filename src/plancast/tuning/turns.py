"""Share a budget among the searches and the proofs of a workload's targets."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from plancast.tuning.finalists import ANY_GAIN, LARGE_GAIN, Finalists
from plancast.tuning.journal import Journal
from plancast.tuning.search import TargetSearch
from plancast.tuning.trials import Trials

# Shares of the budget. The least for proofs is for a gain that the last runs find.
_LEAST_FOR_PROOFS, _MOST_FOR_PROOFS = 0.02, 0.6
_FOR_ANY_PROOFS, _MOST_OF_THE_SAVING = 0.2, 0.85
_BESIDE_A_WAIT = 0.12
_MOST_IN_VAIN = 0.35  # on waits for defaults that do not finish, while others have use for it
_MOST_FOR_UNFINISHED = 0.3  # on a target that no plan has finished, while others are searched
_LONG_RUN = 0.01
# Long proofs wait until each target has had a few plans run, or else for this share of the budget.
_FEW_PLANS, _LONG_PROOFS_AFTER = 5, 0.25
_MOST_LONG_PROOFS = 3  # of one target during the search
_PROOF_MARGIN = 1.4
_EVEN_SHARE = 0.25  # of the search goes to all targets alike, so that none starves
_SETTLED = 0.1  # what is left of a target's time, beside what has been saved
_STILL_GAINING, _FAR_LONGER = 10, 5


@dataclass
class Turns:
    """Shares out the time: search until the rest is needed for proofs, prove, and search on."""

    finalists: list[Finalists]
    new_search: Callable[[Trials], TargetSearch]
    step: Callable[[TargetSearch, float], bool]  # runs one plan, and says whether to go on
    journal: Journal
    left_ms: Callable[[], float]
    budget_ms: float
    spared_ms: float  # to be left unspent, unless proofs overrun

    def __post_init__(self) -> None:
        self._latest = {each: self.new_search(each.trials) for each in self.finalists}
        self._searches = dict(self._latest)  # those that go on
        self._reserved, self._savings = dict[Finalists, float](), dict[Finalists, float]()
        for each in self.finalists:
            self._reserve(each)
        self._put_off = set[Finalists]()  # large gains whose proofs are too long to make at once
        self._long_proofs = Counter[Finalists]()
        self._waited_ms = dict[Finalists, float]()  # in vain, for its default to finish
        self._widened: set[tuple[Finalists, str]] = set()

    def take(self) -> None:
        while True:
            has_searched = self._search()
            self._make_long_proofs(is_due=True)
            has_proved = self._prove()
            self._widen()
            if not (has_searched or has_proved):
                return

    def prove_what_fits(self) -> None:
        """Make the proofs that are still waiting, of those that should end in the time left."""
        for own in sorted(self.finalists, key=Finalists.urgency, reverse=True):
            if not own.is_open_ended and 0 < own.proof_ms() < self.left_ms():
                own.prove()
        self._widen()

    def _search(self) -> bool:
        """Give turns while there is time beside the proofs. Returns whether any was given."""
        resting, has_searched = set[Finalists](), False
        while active := {own: s for own, s in self._searches.items() if own not in resting}:
            if (free_ms := self.left_ms() - self._kept_ms()) <= 0:
                break
            search = active[own := self._next_in_turn(_contenders(active))]
            if self._can_rest(own, search):
                resting.add(own)
                continue
            started, has_searched = self.journal.seconds, True
            if not self.step(search, free_ms):
                del self._searches[own]
            search.seconds += self.journal.seconds - started
            self._secure(own)
            self._make_long_proofs()
        return has_searched

    def _kept_ms(self) -> float:
        """The time that the search must leave."""
        budget, proofs = self.budget_ms, self._for_proofs_ms()
        wanted = max(proofs, proofs / _PROOF_MARGIN + self.spared_ms)
        least = _LEAST_FOR_PROOFS * budget + self.spared_ms
        # Many proofs must not crowd out the search, but one long proof must start while it fits.
        own, longest = max(self._reserved.items(), key=lambda each: each[1])
        if longest < _PROOF_MARGIN * self.left_ms() and not own.is_open_ended:
            least = max(least, _PROOF_MARGIN * longest * self._has_opened(but=own))
        return max(min(wanted, _MOST_FOR_PROOFS * budget), least)

    def _for_proofs_ms(self, but: Finalists | None = None) -> float:
        """The time to keep for the proofs. Past a share, only for those that save the most."""
        waiting = [
            (self._savings[own], ms) for own, ms in self._reserved.items() if ms and own is not but
        ]
        unmet, needed = _MOST_OF_THE_SAVING * sum(saving for saving, _ in waiting), 0.0
        for saving, ms in sorted(waiting, key=lambda each: each[0] / each[1], reverse=True):
            needed, unmet = needed + ms * (unmet > 0), unmet - saving
        every = _PROOF_MARGIN * sum(ms for _, ms in waiting)
        return min(every, max(_PROOF_MARGIN * needed, _FOR_ANY_PROOFS * self.budget_ms))

    def _next_in_turn(self, searches: dict[Finalists, TargetSearch]) -> Finalists:
        """Each target gets a share of the time that follows what it still costs."""
        most = _MOST_FOR_UNFINISHED * self.budget_ms / 1000
        hopeful = [own for own, s in searches.items() if own.trials.finished or s.seconds < most]
        stakes = {own: searches[own].stake_ms for own in hopeful or searches}
        even = _even_part(stakes)
        due = min(stakes, key=lambda each: searches[each].seconds / (stakes[each] + even))
        if (wait_ms := searches[due].cutoff_ms) < _LONG_RUN * self.budget_ms:
            return due
        # A search that is gaining need not wait for a run that is many times as long as its own.
        gaining = [
            own
            for own in stakes
            if own.saving_ms
            and searches[own].fruitless < _STILL_GAINING
            and _FAR_LONGER * searches[own].cutoff_ms < wait_ms
        ]
        return max(gaining, key=stakes.__getitem__, default=due)

    def _can_rest(self, own: Finalists, search: TargetSearch) -> bool:
        """Whether proofs are short of time, and have more to gain from it than this search."""
        is_short = self._for_proofs_ms() > _MOST_FOR_PROOFS * self.budget_ms
        is_settled = own.trials.best_ms / len(own.trials.searched) < _SETTLED * own.saving_ms
        return is_short and is_settled and search.fruitless > 1

    def _secure(self, own: Finalists) -> None:
        """Prove a large gain now, unless that may take more than a fair share of what is left."""
        others = sum(
            each in self._searches or ms > 0
            for each, ms in self._reserved.items()
            if each is not own
        )
        share = self.left_ms() / (1 + others)
        if (ms := own.proof_ms(LARGE_GAIN)) and share > 0:
            if not others or (ms <= share and not own.is_open_ended):
                self._make_proof(own, LARGE_GAIN, max(share, self.left_ms() / 4), share)
            elif self._long_proofs[own] < _MOST_LONG_PROOFS:
                self._put_off.add(own)
        self._reserve(own)

    def _protected_ms(self, but: Finalists) -> float:
        """What a wait must leave: time for the others' large gains, and some for small ones."""
        others = (own for own, ms in self._reserved.items() if ms and not own.is_open_ended)
        large = _PROOF_MARGIN * sum(own.proof_ms(LARGE_GAIN) for own in others)
        return max(large, min(self._for_proofs_ms(but), _BESIDE_A_WAIT * self.budget_ms))

    def _make_long_proofs(self, is_due: bool = False) -> None:
        """A large gain saves about what its proof costs, which no further search does."""
        while self._put_off and (is_due or self._has_opened()):
            self._put_off.remove(own := max(self._put_off, key=Finalists.urgency))
            if own.waiting(LARGE_GAIN):
                allowed_ms = self.left_ms() / 2
                own.seek_reference(allowed_ms / 4)
                if own.is_open_ended:  # It may wait in vain, and so not on the time of the others.
                    in_vain_ms = _MOST_IN_VAIN * self.budget_ms - sum(self._waited_ms.values())
                    spare_ms = self.left_ms() - self._protected_ms(but=own)
                    allowed_ms = min(allowed_ms, in_vain_ms, spare_ms)
                self._make_proof(own, LARGE_GAIN, allowed_ms)
                self._long_proofs[own] += 1

    def _has_opened(self, but: Finalists | None = None) -> bool:
        is_late = 1000 * self.journal.seconds > _LONG_PROOFS_AFTER * self.budget_ms
        others = (each for each in self._searches if each is not but)
        return is_late or all(len(each.trials.by_signature) >= _FEW_PLANS for each in others)

    def _prove(self) -> bool:
        """Make each proof that is waiting, while time lasts. Returns whether any was made."""
        urgency = {each: each.urgency() for each in self.finalists if each.has_proof_to_make}
        has_proved = False
        while urgency and self.left_ms() > 0:
            own = max(urgency, key=urgency.__getitem__)
            left_ms = self.left_ms()
            is_made = self._make_proof(own, ANY_GAIN, left_ms, left_ms / len(urgency))
            urgency[own], has_proved = own.urgency(), has_proved or is_made
            if not (is_made and own.has_proof_to_make):
                del urgency[own]
        return has_proved

    def _widen(self) -> None:
        for own in self.finalists:
            if (proven := own.proven) and (own, proven.signature) not in self._widened:
                self._widened.add((own, proven.signature))
                own.widen()

    def _reserve(self, own: Finalists) -> None:
        self._reserved[own], self._savings[own] = own.proof_ms(), own.unproven_ms

    def _make_proof(
        self, own: Finalists, gain: float, allowed_ms: float, fair_ms: float = 0
    ) -> bool:
        """Returns False for a wait that is not begun, since it could hardly outlast the last."""
        disqualified, started = len(own.trials.disqualified), self.journal.seconds
        own.seek_reference(allowed_ms / 4)
        waited_ms = self._waited_ms.get(own, 0)
        least_ms = _PROOF_MARGIN * max(waited_ms, own.outlasted_ms) if own.is_open_ended else 0
        if allowed_ms <= least_ms:
            return False
        own.prove(gain, allowed_ms, fair_ms)
        if own.is_open_ended:
            self._waited_ms[own] = waited_ms + 1000 * (self.journal.seconds - started)
        self._reserve(own)
        if len(own.trials.disqualified) > disqualified:
            self._search_again(own)
        return True

    def _search_again(self, own: Finalists) -> None:
        """A winner that gives other rows among ties makes way: what it cut off gets another run."""
        self._searches.pop(own, None)
        if own.may_try_another:
            self._searches[own] = search = self.new_search(own.trials)
            search.seconds, self._latest[own] = self._latest[own].seconds, search


def _even_part(claims: dict[Finalists, float]) -> float:
    """What to add to each target's claim, so that a share of the whole goes to all alike."""
    return _EVEN_SHARE / (1 - _EVEN_SHARE) * sum(claims.values()) / len(claims)


def _contenders(searches: dict[Finalists, TargetSearch]) -> dict[Finalists, TargetSearch]:
    """The search that is forecast to save the workload most, and those that have no forecast."""
    weights = {own: own.trials.target.weight for own in searches}
    even = _even_part(weights)
    first = max(searches, key=lambda own: (weights[own] + even) * (searches[own].promise or 0))
    return {own: s for own, s in searches.items() if own is first or s.promise is None}
