"""The few things to do that save most, for the head of the report and the end of the console."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from plancast.tuning.indexes.found import SCRIPT, Recommended
from plancast.tuning.outcomes import Outcome, Tuned
from plancast.tuning.report.words import changes, duration, listed_queries, shortened, size

_SHOWN, _LONGEST_NAME = 5, 80
_LEFT_BY_ADVICE = 0.1


class Action(NamedTuple):
    title: str
    how: str
    saving_ms: float  # over the whole workload, by frequency
    file: str | None = None
    qualifier: str = ""  # "at least", "an estimated" or "perhaps"
    anchor: str = ""  # its place in the report
    is_alternative: bool = False  # Advice saves nearly all of the same time.

    @property
    def saving(self) -> str:
        return f"{self.qualifier} {duration(self.saving_ms)}".lstrip()


def top_actions(tuned: Tuned) -> list[Action]:
    every = [*_advice(tuned), *_indexes(tuned), *_unproven(tuned)]
    ranked = sorted((each for each in every if each.saving_ms > 0), key=lambda a: -a.saving_ms)
    # An index needs no change to the application, so the best one is always named.
    best_index = [each for each in ranked if each.file == SCRIPT][:1]
    shown = [each for each in ranked if not each.is_alternative][:_SHOWN]
    return [each for each in ranked if each in (*shown, *best_index)]


def script_of(number: int) -> str:
    return f"sql/query_{number:03}.sql"


def _named(tuned: Tuned, numbers: list[int]) -> str:
    """A query with no name is told by its tables, since an ORM's all begin alike."""
    if numbers[1:]:
        return listed_queries(numbers)
    entry = tuned.outcomes[numbers[0] - 1].entry
    tables = dict.fromkeys(each.name for each in entry.assumes.relations) if entry.assumes else ()
    name = entry.name or (f"on {', '.join(tables)}" if tables else entry.query)
    return f"{listed_queries(numbers)}: {shortened(name, _LONGEST_NAME)}"


def _saving(outcome: Outcome) -> float:
    entry = outcome.entry
    return entry.weight * ((entry.default_ms or 0) - (entry.advised_ms or 0))


def _advice(tuned: Tuned) -> Iterator[Action]:
    """One action for each rewrite, and one for all the queries that need the same settings."""
    groups: dict[object, list[int]] = defaultdict(list)
    for number, outcome in sorted(enumerate(tuned.outcomes, 1), key=lambda e: -_saving(e[1])):
        if advice := outcome.entry.advice:
            is_rewritten = outcome.entry.steps or not advice.settings
            groups[number if is_rewritten else frozenset(advice.settings.items())].append(number)
    for key, numbers in groups.items():
        own = [tuned.outcomes[number - 1] for number in numbers]
        entry, queries = own[0].entry, _named(tuned, numbers)
        assert entry.advice
        made = [*changes(entry.steps, entry.advice.settings, entry.parts)]
        # The rule, or else the setting, without which it loses most; if unmeasured, the first.
        rules = made[: len({step.rule for step in entry.steps})]
        main = max(rules or made, key=lambda c: c.part.without_ms if c.part else 0, default=None)
        settings = ", ".join(each.name for each in made)
        is_held = any(each.entry.only_for for each in own)
        yield Action(
            f"Rewrite {queries}" if isinstance(key, int) else f"Set {settings} for {queries}",
            (main.words if main else "") + " This is for some values only." * is_held,
            sum(map(_saving, own)),
            script_of(numbers[0]),
            "at least" * any(each.entry.at_least for each in own),
            f"q{numbers[0]}",
        )


def recommended(tuned: Tuned) -> list[Recommended]:
    """The indexes and statistics, in the report's order."""
    return sorted(
        tuned.indexes.recommended if tuned.indexes else (), key=index_saving, reverse=True
    )


def index_saving(one: Recommended) -> float:
    """The larger of what it saves by itself, and on top of the advice."""
    return max(one.saving_ms, one.written_saving_ms)


def index_terms(one: Recommended) -> str:
    """What that saving takes."""
    if one.written_saving_ms < one.saving_ms:
        return "The saving comes on top of the advice."
    left = duration(one.saving_ms) if one.saving_ms >= 0.01 else "nothing"
    rest = f"; on top of the advice it saves {left}"
    is_shared = 1.1 * one.saving_ms < one.written_saving_ms
    return f"It needs no change to the application{rest * is_shared}."


def _indexes(tuned: Tuned) -> Iterator[Action]:
    for i, one in enumerate(recommended(tuned), start=1):
        assert tuned.indexes
        numbers = [each.number for each in tuned.indexes.helped_by(one)]
        helps = (
            f"It helps {listed_queries(numbers)}" if numbers else "It keeps a query from slowing"
        )
        room = f", and takes {size(one.bytes / 1024)}" * (one.kind == "index")
        yield Action(
            f"Create {'an index' if one.kind == 'index' else 'statistics'} on {one.summary}",
            f"{helps}{room}. {index_terms(one)}",
            index_saving(one),
            SCRIPT,
            "an estimated" * (one.method != "sandbox"),
            f"index{i}",
            one.saving_ms < _LEFT_BY_ADVICE * one.written_saving_ms,
        )


def _unproven(tuned: Tuned) -> Iterator[Action]:
    for number, each in enumerate(tuned.outcomes, start=1):
        entry, query = each.entry, _named(tuned, [number])
        if each.unverified_ms:
            now = entry.advised_ms or entry.default_ms or each.cut_off_ms or 0
            found = f"A plan took {duration(each.unverified_ms)}, but "
            yield Action(
                f"Settle the ties of {query}" if each.is_tied else f"Prove the gain of {query}",
                note_of(each) if each.is_tied else f"{found}{entry.note or 'it is not proven'}.",
                entry.weight * (now - each.unverified_ms),
                qualifier="perhaps",
                anchor=f"q{number}",
            )


def note_of(outcome: Outcome) -> str:
    """An entry's note as a sentence."""
    note = outcome.entry.note or ""
    return f"{note[:1].upper()}{note[1:].removesuffix('.')}." if note else ""
