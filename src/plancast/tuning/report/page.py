"""One HTML page about a run of tuning, which needs no network and no other file."""

import gzip
import hashlib
import json
from base64 import b64encode
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property, partial
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from plancast.advice.pinning import Advice
from plancast.advice.stored import Entry
from plancast.plans.profile import CONDITIONS, Profile
from plancast.plans.render import printable
from plancast.tuning.indexes.found import Helped
from plancast.tuning.outcomes import Outcome, Tuned
from plancast.tuning.report import words
from plancast.tuning.report.actions import (
    index_saving,
    index_terms,
    note_of,
    recommended,
    script_of,
    top_actions,
)
from plancast.tuning.report.causes import Cause, cause_of, hints
from plancast.tuning.report.contexts import misestimate
from plancast.tuning.report.sql_layout import highlighted
from plancast.tuning.summary import coverage, disagreement, indexed_ms, remarks
from plancast.tuning.targets import written_out

# Of the queries that were never run, the costliest are listed until their text reaches this.
_UNTIMED_CHARACTERS = 3_000_000
_PLAIN_PLANS = 50  # The plans of later queries are compressed, and unpacked when they are opened.


@dataclass
class Row:
    """One query, with all that the page says of it."""

    number: int
    outcome: Outcome
    helped: Helped | None

    @property
    def entry(self) -> Entry:
        return self.outcome.entry

    @property
    def before_ms(self) -> float | None:
        return self.entry.default_ms or self.outcome.cut_off_ms

    @property
    def at_least(self) -> bool:
        return self.entry.at_least or not self.entry.default_ms

    @property
    def after_ms(self) -> float | None:
        """Under its advice, or else with the indexes that help it."""
        return self.entry.advised_ms or self.indexed_ms

    @property
    def indexed_ms(self) -> float | None:
        """With the indexes, if that is faster than it can be today."""
        helped = self.helped
        return helped.after_ms if helped and helped.after_ms < helped.before_ms else None

    @property
    def has_own_text_for_indexes(self) -> bool:
        """Whether the indexes serve a form that is neither the query as written nor its advice."""
        helped, advice = self.helped, self.entry.advice
        if not (helped and self.indexed_ms and (helped.sql or helped.settings)):
            return False
        own = helped.sql or self.entry.query, helped.settings
        return not advice or own != (advice.sql, advice.settings)

    @property
    def total_ms(self) -> float:
        return self.entry.weight * (self.before_ms or 0)

    @property
    def saving_ms(self) -> float:
        after = self.after_ms
        return self.entry.weight * (self.before_ms - after) if self.before_ms and after else 0

    @property
    def states(self) -> list[str]:
        found = {
            "advice": self.entry.advice,
            "index": self.helped,
            "not proven": self.outcome.unverified_ms,
        }
        return [name for name in found if found[name]] or [
            "no advice" if self.before_ms else "not timed"
        ]

    @cached_property
    def default(self) -> Profile | None:
        plan = self.entry.default_plan
        return Profile(plan, self.entry.default_phases) if plan else None

    @cached_property
    def advised(self) -> Profile | None:
        plan = self.entry.advice and self.entry.plan
        return Profile(plan, self.entry.phases) if plan else None

    @cached_property
    def cause(self) -> Cause | None:
        if not (self.default and self.before_ms):
            return None
        return cause_of(self.default, self.before_ms if self.at_least else None)

    @property
    def note(self) -> str:
        """Why there is no advice, or none better. A fruitless search gives way to an index."""
        outcome, note = self.outcome, self.entry.note or ""
        if outcome.unverified_ms and not outcome.is_tied:
            return f"A plan took {words.duration(outcome.unverified_ms)}, but {note}."
        return "" if self.helped and note.startswith("no clear") else note_of(outcome)


class _Packer:
    """Takes the HTML of plans, which is most of a large report and shrinks twentyfold."""

    def __init__(self) -> None:
        self._plans: list[str] = []

    def add(self, html: Markup) -> Markup:
        self._plans.append(html)
        if len(self._plans) <= _PLAIN_PLANS:
            return html
        place = len(self._plans) - _PLAIN_PLANS - 1
        return Markup(f'<p class="quiet" data-packed="{place}">Its plans need JavaScript.</p>')

    def packed(self) -> str:
        data = json.dumps(self._plans[_PLAIN_PLANS:]).encode()
        return b64encode(gzip.compress(data, compresslevel=6, mtime=0)).decode()


def render_report(tuned: Tuned, is_kedro: bool = False) -> str:
    """With `is_kedro`, remedies name the parameters of `kedro run`."""
    helped = {each.number: each for each in tuned.indexes.helped} if tuned.indexes else {}
    rows = [Row(n, each, helped.get(n)) for n, each in enumerate(tuned.outcomes, start=1)]
    rows.sort(key=lambda r: (-r.saving_ms, -r.total_ms, -r.outcome.logged_ms, -r.entry.weight))
    listed, room = [], _UNTIMED_CHARACTERS
    for row in rows:
        if row.before_ms or row.helped or (room := room - len(row.entry.query) - 300) >= 0:
            listed.append(row)
    style, script = (
        files(__package__).joinpath(name).read_text("utf-8") for name in ("page.css", "page.js")
    )
    before, after = tuned.total_ms()
    page = _environment(is_kedro).get_template("page.html")
    return page.render(
        tuned=tuned,
        database=tuned.database,
        date=datetime.now().astimezone(),
        before=before,
        after=after,
        with_indexes=indexed_ms(tuned),
        coverage=coverage(tuned),
        remarks=list(remarks(tuned)),
        recommended=recommended(tuned),
        actions=top_actions(tuned),
        rows=listed,
        unlisted=len(rows) - len(listed),
        longest=max((row.total_ms for row in rows), default=0) or 1,
        states=Counter(state for row in listed for state in row.states),
        causes=Counter(row.cause.kind for row in listed if row.cause),
        style=Markup(style),
        script=Markup(script),
        script_hash=b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _environment(is_kedro: bool) -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    filters: list[Callable[..., object]] = [
        *(words.duration, words.amount, words.counted, words.size, words.percent, words.shortened),
        *(printable, highlighted, misestimate, disagreement, hints, script_of),
        *(index_saving, index_terms),
    ]
    environment.filters |= {each.__name__: each for each in filters}
    environment.filters["remedy"] = partial(words.for_command, is_kedro=is_kedro)
    environment.filters["pack"] = (packer := _Packer()).add
    environment.globals |= {
        "packed": packer.packed,
        "written_out": written_out,
        "changes": words.changes,
        "factor": words.factor,
        "runnable": _runnable,
        "enumerate": enumerate,
        "Profile": Profile,
        "CONDITIONS": CONDITIONS,
    }
    return environment


def _runnable(sql: str, settings: dict[str, str]) -> Markup:
    """A text as it is to be run: alone, or in the transaction that gives it its settings."""
    if not settings:
        return highlighted(sql, anew=True) + ";"
    opening, _, closing = Advice("\0", settings, "").transaction().partition("\0")
    return opening + highlighted(sql, anew=True) + closing
