"""A prediction in each of the forms that `plancast predict` prints."""

import textwrap
from collections.abc import Callable

import msgspec

from plancast.plans.render import printable, render_tree
from plancast.prediction.predictor import Prediction
from plancast.workloads.readers.statements import SELECT, split_statements


def as_tree(prediction: Prediction) -> str:
    lines = [printable(textwrap.shorten(prediction.query[:400], 100, placeholder=" ..."))]
    if prediction.plan:
        lines += [render_tree(prediction.plan), f"Confidence: {_percent(prediction.confidence)}"]
        for plan, confidence in prediction.alternatives:
            lines += [f"Or, at {_percent(confidence)}:", render_tree(plan)]
    if prediction.advice:
        lines += [
            "Advice: see --format sql or --format hints",
            f"Note: {printable(prediction.note)}",
        ]
    else:
        lines.append(f"No {'advice' if prediction.plan else 'plan'}: {printable(prediction.note)}")
    return "\n".join(lines) + "\n"


def as_json(prediction: Prediction) -> str:
    return msgspec.json.encode(prediction.to_dict()).decode()


def as_sql(prediction: Prediction) -> str:
    if prediction.advice:
        return f"-- Note: {printable(prediction.note)}\n{prediction.advice.transaction()}\n"
    return _left_alone(prediction)


def as_hints(prediction: Prediction) -> str:
    if advice := prediction.advice:
        # The extension reads only the first comment.
        return f"{advice.hints}\n-- Note: {printable(prediction.note)}\n{advice.sql};\n"
    return _left_alone(prediction)


def _left_alone(prediction: Prediction) -> str:
    """The output may be piped to a server, so only whole queries are passed on."""
    (statement,) = split_statements(prediction.query)
    if statement.kind == SELECT and statement.closed:
        return f"-- Left alone: {printable(prediction.note)}\n{prediction.query};\n"
    return f"-- Left out: {printable(prediction.note)}\n"


def _percent(chance: float | None) -> str:
    return "unknown" if chance is None else f"{min(chance, 0.99):.0%}"


FORMATS: dict[str, Callable[[Prediction], str]] = {
    "tree": as_tree,
    "json": as_json,
    "sql": as_sql,
    "hints": as_hints,
}
