"""Plans with indexes that do not exist, from the server's own planner through HypoPG."""

from contextlib import suppress

from plancast.plans.tree import explained_nodes
from plancast.postgres.indexing import hypothetical
from plancast.postgres.timing import STATEMENT_FAILURES, Run
from plancast.tuning.indexes.cases import Case, CostedPlan, QueryForm
from plancast.tuning.indexes.definition import Definition, Design
from plancast.tuning.indexes.modelled import Modelled
from plancast.tuning.trials import ServerSession

_PLANNING_LIMIT_MS = 10_000


class Hypothetical:
    """The model adds what HypoPG lacks: GIN and GiST, and indexes on partitioned tables."""

    def __init__(self, session: ServerSession, schema: str, model: Modelled) -> None:
        self._stopwatch, self._catalog = session.stopwatch, session.catalog
        self._schema, self._model = schema, model

    def sketch(self, case: Case, form: QueryForm, design: Design) -> CostedPlan | None:
        own = frozenset(filter(self._is_supported, design))
        if not (sketch := self._explained(case, form, [*own])) or own == design:
            return sketch
        without, whole = (
            self._model.sketch(case, form, each)
            for each in (sketch.uses, design - own | sketch.uses)
        )
        if without and whole and whole.uses - own:
            return CostedPlan(sketch.cost * whole.cost / max(without.cost, 1e-3), whole.uses)
        return sketch

    def _is_supported(self, definition: Definition) -> bool:
        table = self._catalog.find(definition.table, definition.schema)
        return definition.kind == "btree" and bool(table and not table.children)

    def _explained(
        self, case: Case, form: QueryForm, indexes: list[Definition]
    ) -> CostedPlan | None:
        run = Run(case.trials.example_sql(form.candidate), form.candidate.settings)
        statements = [each.creation() for each in indexes]
        with (
            suppress(*STATEMENT_FAILURES),
            hypothetical(self._stopwatch, self._schema, statements) as names,
        ):
            plan = self._stopwatch.explain(run, _PLANNING_LIMIT_MS)["Plan"]
            used = {node.get("Index Name") for node in explained_nodes(plan)}
            pairs = zip(indexes, names, strict=True)
            return CostedPlan(plan["Total Cost"], frozenset(e for e, name in pairs if name in used))
        return None
