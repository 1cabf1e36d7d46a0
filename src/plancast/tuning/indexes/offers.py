"""What each form of a query is offered: the proposals that are new, with their sizes."""

from collections.abc import Callable, Sequence
from functools import cache

from plancast.plans.tree import explained_nodes
from plancast.postgres.indexing import read_extensions, statistics_columns
from plancast.sql.catalog import Index, Table
from plancast.sql.query import Query
from plancast.tuning.candidate import Candidate
from plancast.tuning.indexes.access import Access, accesses_of
from plancast.tuning.indexes.cases import Case, QueryForm
from plancast.tuning.indexes.definition import TRIGRAMS, Definition, Design, Place
from plancast.tuning.indexes.existing import ExistingIndexes
from plancast.tuning.indexes.forms import other_texts
from plancast.tuning.indexes.proposals import indexes_for, statistics_for
from plancast.tuning.indexes.samples import SampledStatistics
from plancast.tuning.indexes.sizes import estimated_bytes
from plancast.tuning.trials import ServerSession


class Offers:
    def __init__(
        self, session: ServerSession, cases: Sequence[Case], left_ms: Callable[[], float]
    ) -> None:
        catalog, watch = session.catalog, session.stopwatch
        self.catalog = catalog
        self.extensions = read_extensions(watch, catalog.search_path)
        self.existing, self._statistics = ExistingIndexes(catalog), statistics_columns(watch)
        self.samples = SampledStatistics(watch, left_ms)
        ranges = (each for case in cases for each in case.trials.query.relations)
        self.tables: dict[Place, Table] = {
            (each.table.schema, each.table.name): each.table for each in ranges if each.table
        }
        self.sizes: dict[Definition, int] = {}  # estimated, until one is built
        self.accesses, self._sorted = cache(self._accesses), cache(self._new_and_present)
        self.texts = cache(self._texts)

    def size(self, definition: Definition) -> int:
        if definition not in self.sizes:
            table = self.tables[definition.place]
            self.sizes[definition] = estimated_bytes(definition, table, self.samples)
        return self.sizes[definition]

    def to(self, case: Case, form: QueryForm) -> list[Definition]:
        """For each scan, those that serve most of it come first."""
        return self._sorted(case, form)[0]

    def present(self, case: Case, form: QueryForm) -> Design:
        """The existing indexes of a kind that the planner model does not know."""
        return self._sorted(case, form)[1]

    def _texts(self, case: Case) -> list[Candidate]:
        return other_texts(case, self.to(case, case.written))

    def _accesses(self, query: Query) -> list[Access]:
        schema = self.extensions.trigrams
        every = accesses_of(query, schema and f"{schema}.{TRIGRAMS}")
        return [each for each in every if (each.table.schema, each.table.name) in self.tables]

    def _new_and_present(self, case: Case, form: QueryForm) -> tuple[list[Definition], Design]:
        nodes = explained_nodes(form.plan or case.trials.default.plan)
        in_use = {node.get("Index Name", "") for node in nodes}
        new, present = [], set()
        for access in self.accesses(form.candidate.query):
            for each in indexes_for(access):
                if not (index := self.existing.covering(each, in_use)):
                    new.append(each)
                elif not _is_modelled(each, index):
                    present.add(each)
            if form.observed.is_misjudged(access.table):
                new += [each for each in statistics_for(access) if not self._has_statistics(each)]
        return [*dict.fromkeys(new)], frozenset(present)

    def _has_statistics(self, proposal: Definition) -> bool:
        ours = {key.column for key in proposal.keys}
        return any(place == proposal.place and ours <= own for place, own in self._statistics)


def _is_modelled(proposal: Definition, index: Index) -> bool:
    is_plain = all(key.column and not key.operator_class for key in proposal.keys)
    return is_plain and proposal.kind == "btree" and not index.partial
