"""The indexes and statistics that a run recommends, as indexes.json stores them."""

from typing import Any, Literal

from msgspec import Struct

from plancast.rewrites.rewrite import Step

FILE, SCRIPT = "indexes.json", "indexes.sql"
VERSION = 1

# Only "sandbox" is measured. The others are estimates, by HypoPG or by plancast's planner model.
Method = Literal["sandbox", "hypopg", "model"]


class Recommended(Struct):
    """One index or statistics object."""

    name: str
    kind: Literal["index", "statistics"]
    table: str  # with its schema
    summary: str  # as in "events (user_id, id)"
    statements: list[str]  # one, unless it needs an extension, ANALYZE or an index a partition
    bytes: int
    method: Method
    saving_ms: float  # what the workload would lose without it, by frequency
    writes: int = 0  # rows written to its table, since the server's counters were reset
    written_saving_ms: float = 0.0  # as `saving_ms`, if no advice is applied
    remarks: list[str] = []  # sentences, such as on an index that it makes needless


class Helped(Struct):
    """One query once all that is recommended exists."""

    number: int  # its place among the outcomes, from 1
    weight: float
    before_ms: float  # on today's schema, under its advice if it has any
    after_ms: float
    uses: list[str]  # names of what is recommended
    method: Method
    at_least: bool = False  # It was cut off at `before_ms`.
    sql: str | None = None  # the text that takes `after_ms`, unless it is the query as written
    settings: dict[str, str] = {}
    steps: tuple[Step, ...] = ()
    written_ms: float | None = None  # as written and with no settings, if that is known
    plan: dict[str, Any] | None = None  # if the server gave one


class Indexes(Struct):
    """Each list is in order of saving."""

    method: Method
    recommended: list[Recommended] = []
    helped: list[Helped] = []
    notes: list[str] = []  # sentences on what was left out, and why
    search_path: tuple[str, ...] = ()  # that the statements need
    version: int = VERSION

    @property
    def is_measured(self) -> bool:
        return self.method == "sandbox"

    @property
    def saving_ms(self) -> float:
        """What the workload gains, beyond its advice for today's schema."""
        return sum(each.weight * (each.before_ms - each.after_ms) for each in self.helped)

    def helped_by(self, one: Recommended) -> list[Helped]:
        return [each for each in self.helped if one.name in each.uses]
