"""The numbers that describe a sub-join and a split: counts, shares and flags, never a cost."""

from itertools import takewhile
from math import exp, log, log1p

from plancast.planner.distribution import whole_rows
from plancast.planner.join_rows import JoinClauses, inner_share, matched_share
from plancast.planner.problem import Base, Clause, Var, combined, distinct_groups, shared_length
from plancast.plans.alignment import NO_NODE
from plancast.sql.tree import Column, Sublink
from plancast.sql.walk import outer_columns, parts_in, terms_of
from plancast.vectorizers.stats.indexes import (
    NO_INDEX,
    covering,
    either,
    index_orders,
    indexes_of,
    narrowest,
)
from plancast.vectorizers.stats.outline import Outline
from plancast.vectorizers.stats.subjoins import SubJoin

Numbers = tuple[float, ...]
Pairs = list[tuple[Var, Var]]

SUBJOIN_NUMBERS = 95
SPLIT_NUMBERS = 88

# A split's first numbers say which of these are possible. A probe is a nested loop that looks up
# each outer row in an index.
METHODS = ("Hash Join", "Merge Join", "Nested Loop", "probe", "memoized probe")
# And a sub-join's say the same of these. A subquery is removed if the plan has no node for it.
SCANS = ("Seq Scan", "Index Scan", "Index Only Scan", "Bitmap Heap Scan", "Subquery Scan", NO_NODE)

_KINDS = ("Left", "Full", "Semi", "Anti")
_NO_TABLE = (0.0,) * (17 + 3 * len(NO_INDEX))
_NO_PROBE = (0.0,) * (8 + len(NO_INDEX))
_NO_ORDER = (0.0,) * (3 + len(NO_INDEX))


class Features:
    """Describes the sub-joins and splits of one block."""

    def __init__(self, outline: Outline) -> None:
        self.outline, self.problem = outline, outline.problem
        self.orders = {base: index_orders(self.problem, base) for base in self.problem.bases}
        self.stored_rows = sum(base.tuples for base in self.problem.bases) + 1
        self.block = self._block()
        self._probes: dict[tuple[Var, ...], tuple[Numbers, tuple[str | None, ...]]] = {}
        self._orders: dict[tuple[int, tuple[int, ...]], Numbers] = {}

    def subjoin(self, subjoin: SubJoin) -> Numbers:
        problem, bases = self.problem, subjoin.bases
        pages = [base.profile.pages if base.profile else 0.0 for base in bases]
        width = sum([var.values.width for var in subjoin.columns])
        stored_rows = sum([base.tuples for base in bases])
        return (
            *(self._table(bases[0]) if len(bases) == 1 else _NO_TABLE),
            log(subjoin.rows),
            log1p(width),
            log(subjoin.rows * (width + 24)),
            log(len(bases)),
            len(bases) == len(problem.bases),
            log1p(stored_rows),
            log1p(sum(pages)),
            log1p(max(pages)),
            max(pages) >= problem.costs.parallel_table_pages,
            stored_rows / self.stored_rows,
            log1p(10 * subjoin.rows / self.stored_rows),
            *self._wanted_order(subjoin),
            *self.block,
        )

    def split(
        self, whole: SubJoin, outer: SubJoin, inner: SubJoin, link: JoinClauses, turned: bool
    ) -> Numbers:
        """`turned` says that the outer side is the link's right."""
        problem, special = self.problem, link.special
        pairs = [(ours, theirs) for theirs, ours in link.pairs] if turned else link.pairs
        kind = special.kind if special else "Inner"
        share = inner_share(link)
        matched = share
        if kind in ("Semi", "Anti"):
            matched = matched_share(link, outer.rows if turned else inner.rows)
        ours, theirs = (tuple([problem.key(pair[i]) for pair in pairs]) for i in (0, 1))
        wanted = problem.wanted_order
        scale = outer.rows + inner.rows + whole.rows
        probe = self._probe(outer, inner, pairs)
        loops = kind != "Full" and not (special and turned and not special.unique_by)
        probes = loops and probe is not _NO_PROBE
        return (
            bool(pairs),
            bool(pairs),
            loops,
            probes,
            probes and outer.rows > 1,
            log(outer.rows),
            log(inner.rows),
            log(whole.rows),
            outer.rows / scale,
            inner.rows / scale,
            1 / outer.rows,
            1 / inner.rows,
            (outer.rows > inner.rows) - (outer.rows < inner.rows),
            len(outer.bases) == 1,
            len(inner.bases) == 1,
            turned,
            whole.splits[0].link is link,
            len(pairs),
            len(link.others) + len(link.later),
            *[kind == each for each in _KINDS],
            turned and special is not None,
            not link.complete,
            bool(special and special.lateral),
            log(distinct_groups(special.unique_by, (outer if turned else inner).rows))
            if special and special.unique_by
            else -1.0,
            log(share + 1e-12),
            log1p(outer.rows * matched),
            _is_unique(inner, pairs),
            _is_unique(outer, [pair[::-1] for pair in pairs]),
            *_repeats(pairs, inner),
            *_overlap(pairs),
            bool(wanted) and abs(wanted[0]) in ours,
            sum([bool(problem.merge_keys.get(key, 0) & ~whole.mask) for key in ours]),
            *probe,
            *self._order(outer, ours),
            *self._order(inner, theirs),
        )

    def _block(self) -> Numbers:
        outline, problem = self.outline, self.problem
        block, grouping, rows = outline.grouping.block, outline.grouping, outline.subjoins[-1].rows
        read = outline.wanted * (outline.groups if outline.wanted < 1 else 1) or grouping.keep
        extremes = [call.name in ("min", "max") for call in grouping.calls]
        return (
            log(rows),
            log(outline.groups),
            log(self.stored_rows),
            log1p(problem.pages),
            problem.quick_start,
            log(min(read / outline.groups, 1)) * problem.quick_start,
            log1p(min(read, outline.groups)),
            min(len(problem.wanted_order), 4),
            bool(problem.wanted_order) and problem.wanted_order[0] < 0,
            grouping.is_aggregated,
            bool(grouping.group_terms),
            block.distinct is not None,
            bool(grouping.sort_order),
            bool(grouping.sort_order) and grouping.sort_order[0] in problem.wanted_order[:1],
            bool(grouping.window_orders),
            log1p(len(grouping.calls)),
            any(call.distinct or call.order for call in grouping.calls),
            bool(extremes) and all(extremes) and not grouping.group_terms,
            bool(parts_in(Sublink, *terms_of(block))),
            problem.parallel and not outer_columns(block),
        )

    def _table(self, base: Base) -> Numbers:
        filters, profile = base.filters, base.profile
        # The reader prices each operator alike, so this counts them.
        comparisons = sum([each.cost for each in filters]) / (self.problem.costs.operator or 1)
        tested = {each.var.name for each in filters if each.test and each.var}
        outputs = {each.name for each in parts_in(Column, *self.outline.grouping.block.outputs)}
        leading = {index.columns[0] for index in indexes_of(base)}
        work = base.source.work if base.source else None
        keeps_filters = filters and base.keeps_filters
        (filtering, _), covers, arms = narrowest(base, filters, []), covering(base), either(base)
        return (
            profile is not None,
            filtering.exists or bool(self.orders[base]),
            covers.exists,
            filtering.exists or arms.exists,
            work is not None,
            work is not None and work != "filters" and not keeps_filters,
            work == "projects",
            len(indexes_of(base)),
            all(var.needed_by for var in base.vars.values()),
            profile.table.visible_fraction if profile else 0.0,
            log(combined(filters) + 1e-9),
            base.rows / max(base.tuples, 1),
            log1p(comparisons),
            any(each.subplans for each in filters),
            len(tested & leading),
            outputs <= leading,
            1 / (1 + profile.pages) if profile else 0.0,
            *filtering,
            *covers,
            *arms,
        )

    def _probe(self, outer: SubJoin, inner: SubJoin, pairs: Pairs) -> Numbers:
        """The index in which each outer row could look up its matches."""
        if len(inner.bases) > 1:
            return _NO_PROBE
        base, columns = inner.bases[0], tuple([theirs for _, theirs in pairs])
        if (found := self._probes.get(columns)) is None:
            keys = [Clause(var.values.equal(None), 0.0, var, "equal") for var in columns]
            rows = log(whole_rows(base.tuples * combined(keys + base.filters)))
            use, indexed = narrowest(base, keys, base.filters)
            found = self._probes[columns] = (rows, 1 / exp(use.matches), *use), indexed
        numbers, indexed = found
        if not (served := [ours for ours, theirs in pairs if theirs.name in indexed]):
            return _NO_PROBE
        # For each key, the rows of the outer relations that hold it.
        suppliers = [
            [each.rows for each in outer.bases if each.bit & _holders(var)] for var in served
        ]
        repeats = outer.rows / distinct_groups([ours for ours, _ in pairs], outer.rows)
        return (
            log(min(map(max, suppliers))),
            log(max(map(max, suppliers))),
            log(outer.rows),
            log(repeats),
            1 / repeats,
            len(served) < len(pairs),
            *numbers,
        )

    def _wanted_order(self, subjoin: SubJoin) -> Numbers:
        """The index, on any of its tables, that gives the most of the wanted order."""
        wanted = self.problem.wanted_order
        if wanted and wanted[0] < 0:  # An index can be read backward.
            wanted = tuple(-key for key in wanted)
        options = [
            (shared_length(order, wanted), use.covers, -use.matches, use)
            for base in subjoin.bases
            for order, use in self.orders[base]
            if order[:1] == wanted[:1]
        ]
        if not options:
            return _NO_ORDER
        length, _, _, use = max(options)
        return length == len(wanted), length, len(options), *use

    def _order(self, subjoin: SubJoin, keys: tuple[int, ...]) -> Numbers:
        """The index, on any of its tables, whose order starts with the most of `keys`."""
        if (found := self._orders.get((subjoin.mask, keys))) is None:
            options = [
                (len(list(takewhile(keys.__contains__, order))), use.table_rows, use.covers, use)
                for base in subjoin.bases
                for order, use in self.orders[base]
                if order[0] in keys
            ]
            found = _NO_ORDER
            if options:
                length, _, _, use = max(options)
                found = (length / len(keys), length, len(options), *use)
            self._orders[subjoin.mask, keys] = found
        return found


def _holders(var: Var) -> int:
    return var.base.bit | (var.equals.mask if var.equals else 0)


def _is_unique(side: SubJoin, pairs: Pairs) -> bool:
    """Whether a row of the other side matches one of its rows at most."""
    if len(side.bases) > 1 or not pairs:
        return False
    (base,) = side.bases
    known = {var.name for _, var in pairs}
    known.update([each.var.name for each in base.filters if each.var and each.test == "equal"])
    return any([key <= known for key in base.unique_keys])


def _repeats(pairs: Pairs, inner: SubJoin) -> Numbers:
    """Of the inner side's most varied key: its values after the filters, and their skew."""
    if not pairs:
        return 0.0, 0.0, 0.0, 0.0
    options = []
    for _, var in pairs:
        values, base = var.values, var.base
        distinct = max(values.distinct * base.rows / max(base.tuples, 1), 1)
        skew = max(values.top_frequency * values.distinct, 1)
        options.append((distinct / skew, distinct, values.guessed))
    spread, distinct, guessed = max(options)
    return log(distinct), log(distinct / spread), log(max(inner.rows / spread, 1)), guessed


def _overlap(pairs: Pairs) -> Numbers:
    """The shares of each side that lie below the other's range, and not above it."""
    spans = [
        (*ours.values.merge_span(theirs.values), *theirs.values.merge_span(ours.values))
        for ours, theirs in pairs
    ]
    return min(spans, key=lambda span: span[1] * span[3], default=(0.0, 1.0, 0.0, 1.0))
