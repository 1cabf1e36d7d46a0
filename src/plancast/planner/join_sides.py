"""One outer and one inner input of a join, and what every join method knows of them."""

from plancast.planner.join_rows import JoinClauses, inner_share, matched_share
from plancast.planner.paths import Order, Path
from plancast.planner.problem import Var
from plancast.planner.rels import Rel

# A path this much dearer than the best can be neither the plan nor a likely alternative.
SLACK = 1.3
LEFT_DRIVEN = ("Inner", "Left", "Semi", "Anti")

Pairs = list[tuple[Var, Var]]


class JoinSides:
    """The paths that are added to it go to `rel`, if they are cheap enough to matter."""

    def __init__(
        self,
        rel: Rel,
        outer: Rel,
        inner: Rel,
        link: JoinClauses,
        pairs: Pairs,
        kind: str,
        quick: bool,
    ) -> None:
        self.rel, self.outer, self.inner, self.link = rel, outer, inner, link
        self.pairs, self.kind, self.quick = pairs, kind, quick
        self.problem = rel.problem
        self.costs = rel.problem.costs
        self.row_cost = self.costs.tuple
        self.subplans: tuple[tuple[str, Path], ...] = ()
        for clause in link.others + link.later:
            self.row_cost += clause.cost
            self.subplans += clause.subplans
        self.key_share = 1.0
        for ours, theirs in pairs:
            self.key_share *= ours.values.join(theirs.values)
        self.shares = bool(outer.partial) and kind in LEFT_DRIVEN
        existence = link.special is not None and link.special.kind in ("Semi", "Anti")
        self.unique = kind not in ("Semi", "Anti") and self._inner_is_unique()
        # Where one match is enough: the share of outer rows that find one, and how soon.
        self.stops_early = self.unique or kind in ("Semi", "Anti")
        if self.stops_early:
            share = inner_share(link)
            self.matched = matched_share(link, inner.rows) if existence else share
            matches = max(share * inner.rows / self.matched, 1) if self.matched else 1
            self.scanned = 2 / (matches + 1)

    def _inner_is_unique(self) -> bool:
        special, base = self.link.special, self.inner.base
        if special and special.kind == "Semi" and self.kind == "Inner":
            return self.link.complete and self.inner.mask == special.right
        if not (base and base.unique_keys and (self.pairs or self.link.others)):
            return False
        known = {var.name for _, var in self.pairs}
        known.update([each.var.name for each in base.filters if each.var and each.test == "equal"])
        return any([key <= known for key in base.unique_keys])

    def add(
        self, name: str, startup: float, total: float, outer: Path, inner: Path, order: Order
    ) -> Path | None:
        workers = outer.workers
        if self.is_outpriced(startup, total, order, workers):
            return None
        rows = self.rel.share(workers)[0] if workers else self.rel.rows
        path = Path(name, startup, total, rows, (outer, inner), order, workers, self.kind)
        path.subplans = self.subplans
        self.rel.add(path)
        return path

    def is_outpriced(self, startup: float, total: float, order: Order, workers: int) -> bool:
        """Whether a path, and so any dearer one, is too dear to matter: `add_path_precheck`."""
        rel = self.rel
        rivals = rel.partial if workers else rel.kept
        if not rivals:
            return False
        best = rivals[0]
        excess = total / SLACK - best.total
        if excess < 0:
            return False
        dear = excess > (rel.share(workers)[1] if order else 0)
        if dear and (workers or startup >= best.startup or not self.streams(order)):
            return True
        for old in rivals if len(rivals) > 2 else ():
            if old.order == order and old.total * SLACK < total and old.startup <= startup:
                return True
        return False

    def streams(self, order: Order) -> bool:
        """Whether rows in this order could reach a LIMIT without all being read first."""
        wanted = self.problem.wanted_order
        return self.rel.quick_start and (not wanted or order[:1] == wanted[:1])

    def result_order(self, order: Order) -> Order:
        return self.rel.useful(order) if order and self.kind in LEFT_DRIVEN else ()
