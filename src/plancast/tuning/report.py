"""One self-contained HTML page about a run of tuning. It holds no script."""

from collections.abc import Iterator
from html import escape
from importlib.resources import files
from inspect import getmodule
from string import Template
from typing import Any

from plancast.advice.stored import Entry
from plancast.plans.render import node_title
from plancast.plans.tree import PlanNode, read_plan
from plancast.rewrites.rules import RULES
from plancast.tuning.outcomes import Outcome, Tuned
from plancast.tuning.rows import complete_nodes
from plancast.tuning.summary import coverage, duration

_FAR_OFF, _FEW_ROWS = 4, 100  # An estimate is marked from this factor and this difference on.
_MOST_LISTED = 1000

Numbered = list[tuple[int, Outcome]]


def render_report(tuned: Tuned) -> str:
    numbered = sorted(enumerate(tuned.outcomes, start=1), key=lambda each: -_stake(each[1]))
    advised = [each for each in numbered if each[1].entry.advice]
    unverified = [each for each in numbered if each[1].unverified_ms]
    alone = [each for each in numbered if not (each[1].entry.advice or each[1].unverified_ms)]
    before, after = tuned.total_ms()
    at_least = "at least " * tuned.at_least
    longest = max((each.entry.default_ms or 0 for _, each in advised), default=0)
    page = Template(files(__package__).joinpath("report.html").read_text(encoding="utf-8"))
    return page.substitute(
        speedup=f"{at_least}{before / after:.2f}&times;" if after else "&ndash;",
        before=at_least + duration(before),
        after=duration(after),
        advised_count=f"{len(advised):,} of {len(numbered):,}",
        coverage=coverage(tuned),
        plans_run=f"{sum(each.plans_run for _, each in numbered):,}",
        spent=duration(1000 * tuned.seconds),
        version=tuned.server_version // 10_000,
        advised="".join(_advised(*each, longest) for each in advised) or "<p>None.</p>",
        unverified=_listed(unverified),
        alone=_listed(alone),
    )


def _stake(outcome: Outcome) -> float:
    entry = outcome.entry
    return entry.weight * ((entry.default_ms or outcome.cut_off_ms or 0) - (entry.advised_ms or 0))


def _advised(number: int, outcome: Outcome, longest: float) -> str:
    entry = outcome.entry
    assert entry.advice and entry.default_ms and entry.advised_ms
    bars = "".join(
        f'<i class="{name}" style="width:{100 * ms / longest:.1f}%"></i>'
        for name, ms in (("before", entry.default_ms), ("after", entry.advised_ms))
    )
    runs = f"Run {entry.weight:,.0f} times. " if entry.weight > 1 else ""
    values = f"Proven on {len(entry.values)} sets of values. " if entry.values else ""
    if entry.only_for:
        values += f"It is only for {len(entry.only_for)} logged sets, as others may run slower. "
    if entry.at_least:
        values += (
            "The default was cut off, so the gain is at least this. The rows were compared with"
            " those of the same text under faster settings. "
        )
    sign = "&ge;" * entry.at_least
    if outcome.earlier == "kept":
        values += "Kept from an earlier run, with its times. "
    values += "".join(f"{escape(each)} " for each in entry.caveats())
    rests_on = f"<em>({', '.join(entry.rests_on)})</em> " if entry.rests_on else ""
    return f"""
<details><summary><b>{number}</b><code>{rests_on}{escape(entry.query[:200])}</code>
<span>{sign}{duration(entry.default_ms)}</span><span>{duration(entry.advised_ms)}</span>
<b>{sign}{entry.default_ms / entry.advised_ms:.1f}&times;</b><span>{bars}</span></summary>
<p>{runs}{values}{_worst_estimate(entry.default_plan)}</p>
<ol>{"".join(f"<li>{escape(line)}" for line in _in_words(entry))}</ol>
<div class="pair">
<div><h3>PostgreSQL's plan</h3>{_plan(entry.default_plan)}</div>
<div><h3>With the advice</h3>{_plan(entry.plan)}</div>
<div><h3>As written</h3><pre>{escape(entry.query)}</pre></div>
<div><h3>sql/query_{number:03}.sql</h3><pre>{escape(entry.advice.transaction())}</pre></div>
</div></details>"""


def _in_words(entry: Entry) -> Iterator[str]:
    """What the advice does. A rule is described by the first sentence of its module."""
    modules = {rule.__name__: getmodule(rule) for rule in RULES}
    for rule, relations in dict.fromkeys(entry.steps):
        words = (modules[rule].__doc__ if rule in modules else None) or rule
        where = f" Applied at {', '.join(relations)}." if relations else ""
        yield words.splitlines()[0].replace("`", "") + where
    if entry.advice and (settings := entry.advice.settings):
        yield f"Set {', '.join(f'{name} = {value}' for name, value in settings.items())}."
    else:
        yield "It needs no settings, so its text can replace the original in an application."


def _listed(outcomes: Numbered) -> str:
    rows = []
    for number, outcome in outcomes[:_MOST_LISTED]:
        entry, cut_off = outcome.entry, outcome.cut_off_ms
        time = (
            f"over {duration(cut_off)}"
            if cut_off
            else duration(ms)
            if (ms := entry.default_ms)
            else ""
        )
        ms = None if outcome.is_tied else outcome.unverified_ms  # The note on ties has the times.
        found = f"A plan took {duration(ms)}, but " if ms else ""
        rows.append(
            f"<tr><th>{number}<td><code>{escape(entry.query[:200])}</code><td class=number>{time}"
            f"<td>{found}{escape(entry.note or '')}"
        )
    if more := len(outcomes) - len(rows):
        rows.append(f"<tr><th><td colspan=3>And {more:,} more, in advice.jsonl.")
    return f'<table class="listed">{"".join(rows)}</table>' if rows else "<p>None.</p>"


def _plan(plan: dict[str, Any] | None) -> str:
    root = read_plan(plan or {})
    errors = _errors(root)
    head = "<tr><th><th class=number>estimated<th class=number>actual<th class=number>loops"
    return f'<table class="plan">{head}{"".join(_plan_rows(root, 0, errors))}</table>'


def _plan_rows(node: PlanNode, depth: int, errors: dict[PlanNode, float]) -> Iterator[str]:
    counts = (node.rows, node.actual_rows if node.loops else None, node.loops)
    cells = "".join(f"<td class=number>{'' if n is None else f'{n:,.0f}'}" for n in counts)
    mark = ' class="wrong"' if node in errors else ""
    title = escape(node_title(node))
    yield f'<tr{mark}><td style="padding-left:{0.7 * depth:.1f}em">{title}{cells}'
    for child in node.children:
        yield from _plan_rows(child, depth + 1, errors)


def _errors(plan: PlanNode) -> dict[PlanNode, float]:
    """Actual over estimated rows, where they are far apart. A node that stopped early is not."""
    complete, errors = complete_nodes(plan), {}
    for node in plan.postorder():
        if node.loops and node.actual_rows is not None and (node.alias or node.join_type):
            ratio = max(node.actual_rows, 1) / max(node.rows, 1)
            is_far = ratio >= _FAR_OFF or (ratio <= 1 / _FAR_OFF and node in complete)
            if is_far and abs(node.actual_rows - node.rows) * node.loops >= _FEW_ROWS:
                errors[node] = ratio
    return errors


def _worst_estimate(plan: dict[str, Any] | None) -> str:
    root = read_plan(plan or {})
    if not root.loops:
        return "PostgreSQL's plan was cut off in the search, so its rows were not counted."
    if not (errors := _errors(root)):
        return f"No row estimate was off by a factor of {_FAR_OFF}."
    node, ratio = next(iter(errors.items()))
    tables = ", ".join(each.alias for each in node.postorder() if each.alias)
    return (
        f"The estimates first go wrong at the {escape(node.type)} of <b>{escape(tables)}</b>: "
        f"PostgreSQL expected {node.rows:,.0f} rows and found {node.actual_rows:,.0f}, "
        f"{max(ratio, 1 / ratio):,.0f} times {'more' if ratio > 1 else 'fewer'}."
    )
