"""What a template does with each placeholder, and so which values make sense for it."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from plancast.sql.query import Query
from plancast.sql.tree import (
    NULL,
    Block,
    Call,
    Cast,
    Const,
    Expr,
    Form,
    Join,
    Node,
    Op,
    Param,
    Select,
    SetOp,
    Sublink,
)
from plancast.sql.types import is_row
from plancast.sql.walk import aggregates_in, children, columns_of, walk

Compared = Literal["equal", "array", "above", "below", "between"]
Searched = Literal["like", "regex", "prefix", "words", "alike", "key"]
Kind = Compared | Searched | Literal["limit", "offset", "series", "switch", "plain"]

_KINDS: dict[str, Kind] = {"=": "equal", "<>": "equal", "^@": "prefix", "@@": "words"}
_KINDS |= {">": "above", ">=": "above", "<": "below", "<=": "below"}
_KINDS |= dict.fromkeys(("~~", "!~~", "~~*", "!~~*"), "like")
_KINDS |= dict.fromkeys(("~", "!~", "~*", "!~*"), "regex")
_KINDS |= dict.fromkeys(("@>", "<@", "&&", "%", "<<=", ">>=", "<->", "<=>"), "alike")
_KINDS |= dict.fromkeys(("->", "->>", "#>", "#>>", "?", "?|", "?&"), "key")
_MIRRORED: dict[Kind, Kind] = {"above": "below", "below": "above"}


class Use(NamedTuple):
    """Placeholders that vary together, as those of one IN list or of one range do."""

    kind: Kind
    terms: tuple[Expr, ...]  # They hold the placeholders, and read no column.
    operand: Expr | None = None  # what they are compared with
    chooses: bool = False  # rows, so that a plan may suit only some of its values
    is_negated: bool = False

    @property
    def numbers(self) -> frozenset[int]:
        return numbers_in(*self.terms)


def uses_of(query: Query) -> list[Use]:
    """Every placeholder has a use. Of several, the one that tells most about it comes first."""
    found = dict.fromkeys(_uses(query.root, False, query.root))
    uses, seen = list[Use](), set[int]()
    for use in sorted(
        found, key=lambda each: (not _varies(each.operand or NULL), each.kind == "plain")
    ):
        if use.operand or use.numbers - seen:
            uses.append(use)
            seen |= use.numbers
    return uses


def numbers_in(*nodes: Node) -> frozenset[int]:
    parts = (part for node in nodes for part in walk(node, into_blocks=False))
    return frozenset(part.number for part in parts if isinstance(part, Param))


def _uses(node: Node, chooses: bool, root: Block) -> Iterator[Use]:
    if isinstance(node, Select | SetOp):
        yield from _of_block(node, root)
    elif isinstance(node, Join):
        yield from _of_conjuncts(node.on, True, root)
        yield from (use for side in (node.left, node.right) for use in _uses(side, True, root))
    elif isinstance(node, Form) and node.kind == "and":
        yield from _of_conjuncts(node.args, chooses, root)
    elif isinstance(node, Param):
        yield Use("plain", (node,), chooses=chooses)
    elif isinstance(node, Op) and all(map(is_row, node.args)):
        for i, pair in enumerate(zip(*map(children, node.args), strict=False)):
            yield from _uses(Op("=" if i else node.name, pair), chooses, root)
    elif isinstance(node, Form) and node.kind == "in" and all(map(is_row, node.args)):
        for column in zip(*map(children, node.args), strict=False):
            yield from _uses(Form("in", column), chooses, root)
    else:
        use = _use(node)
        if use := use and use._replace(terms=tuple(filter(numbers_in, use.terms))):
            yield from [use._replace(chooses=chooses or use.kind == "series")] * bool(use.terms)
        for each in children(node):
            if not (use and each in use.terms):
                yield from _uses(each, chooses, root)


def _of_block(block: Select | SetOp, root: Block) -> Iterator[Use]:
    counts = {block.limit: "limit", block.offset: "offset"}
    where, having = (block.where, block.having) if isinstance(block, Select) else ((), ())
    yield from _of_conjuncts(where, True, root)
    for each in children(block):
        if each in counts:
            yield Use(counts[each], (each,), chooses=True)  # type: ignore[arg-type]
        elif each in having:  # All plans compute the aggregates that the result is chosen by.
            yield from _uses(each, block is not root or not aggregates_in(each), root)
        elif each not in where:
            yield from _uses(each, each in getattr(block, "from_items", ()), root)


def _of_conjuncts(conjuncts: Sequence[Expr], chooses: bool, root: Block) -> list[Use]:
    """A lower and an upper bound on one operand are the ends of one range."""
    uses, nested = list[Use](), list[Use]()
    for each in conjuncts:
        (uses if isinstance(each, Op) else nested).extend(_uses(each, chooses, root))
    for low in [each for each in uses if each.kind == "above"]:
        highs = (each for each in uses if each.kind == "below" and each.operand == low.operand)
        if high := next(highs, None):
            uses[uses.index(low)] = low._replace(kind="between", terms=low.terms + high.terms)
            uses.remove(high)
    return uses + nested


def _use(node: Node) -> Use | None:
    match node:
        case Form("in" | "not in" as kind, (subject, *items)) if _varies(subject):
            terms = tuple(each for each in items if not _varies(each))
            return Use("equal", terms, subject, is_negated=kind != "in")
        case Form("case of", (subject, *arms)) if _varies(subject):
            return Use("equal", tuple(e for e in arms[:-1:2] if not _varies(e)), subject)
        case Form(kind, (subject, low, high)) if "between" in kind and _varies(subject):
            has_low, has_high = (bool(numbers_in(e)) and not _varies(e) for e in (low, high))
            own: Kind = "between" if has_low == has_high else "above" if has_low else "below"
            return Use(own, (low,) * has_low + (high,) * has_high, subject)
        case Form("in" | "between" | "coalesce", (Param() | Cast(Param()) as value, column, *_)):
            return Use("equal", (value,), column) if _varies(column) else None
        case Form("is distinct from" | "is not distinct from" as kind, args):
            return _use(Op("=" if "not" in kind else "<>", args))
        case Form("is null" | "is not null", (Param() | Cast(Param()) as tested,)):
            return Use("switch", (tested,))
        case Call("generate_series", (start, stop, *_)) if not (_varies(start) or _varies(stop)):
            is_whole = numbers_in(start) and numbers_in(stop)
            return Use("series", (start, stop)) if is_whole else None
        case Call("starts_with", args):
            return _use(Op("^@", args))
        case Call("jsonb_extract_path" | "jsonb_extract_path_text", (whole, key)):
            return _use(Op("->", (whole, key)))
        case Op("=" | "<>", (one, Const() as other) | (Const() as other, one)) if not _varies(one):
            return Use("equal", (one,), other)  # as in `$1 = 0 OR id = $1`
        case Op(name, (left, right)) if name in _KINDS and _varies(left) != _varies(right):
            return _of_operator(node, left, right)
    return None


def _of_operator(op: Op, left: Expr, right: Expr) -> Use | None:
    kind, is_negated = _KINDS[op.name], op.name == "<>" or op.name[0] == "!"
    if not _varies(left):
        if op.quantifier:  # `$1 = ANY (tags)`
            return Use("alike", (left,), right)
        return None if kind == "key" else Use(_MIRRORED.get(kind, kind), (left,), right)
    kind = "like" if getattr(right, "name", "") == "similar_to_escape" else kind
    inner = right.arg if isinstance(right, Cast) else right
    if op.quantifier and isinstance(inner, Form) and inner.kind == "array":
        return Use(kind, inner.args, left, is_negated=is_negated)
    kind = "array" if op.quantifier and kind == "equal" else kind
    return Use(kind, (right,), left, is_negated=is_negated)


def _varies(expr: Expr) -> bool:
    """Whether an expression depends on rows."""
    parts = walk(expr, into_blocks=False)
    is_computed = any(isinstance(e, Sublink) or getattr(e, "over", None) for e in parts)
    return is_computed or bool(columns_of(expr) or aggregates_in(expr))
