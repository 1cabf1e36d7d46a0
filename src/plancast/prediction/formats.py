"""A prediction in each of the forms that `plancast predict` prints."""

import textwrap
from collections.abc import Callable

import msgspec

from plancast.plans.render import printable, render_tree
from plancast.prediction.predictor import Prediction
from plancast.workloads.readers.statements import SELECT, split_statements

_UNITS = ((3_600_000, "h"), (60_000, "min"), (1000, "s"), (1, "ms"))


def as_tree(prediction: Prediction) -> str:
    lines = [printable(textwrap.shorten(prediction.query[:400], 100, placeholder=" ..."))]
    if prediction.plan:
        lines += [render_tree(prediction.plan), f"Confidence: {_percent(prediction.confidence)}"]
        for plan, confidence in prediction.alternatives:
            lines += [f"Or, at {_percent(confidence)}:", render_tree(plan)]
    if prediction.expected_ms is not None:
        ends = prediction.expected_ms_low, prediction.expected_ms_high
        whose = ", from the server's plan" if prediction.timed_by_server_plan else ""
        interval = " to ".join(rough_time(each or 0) for each in ends)
        lines.append(
            f"Expected time: {rough_time(prediction.expected_ms)} (90%: {interval}){whose}"
        )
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
        return f"{_notes(prediction)}{prediction.advice.transaction()}\n"
    return _left_alone(prediction)


def as_hints(prediction: Prediction) -> str:
    if advice := prediction.advice:
        # The extension reads only the first comment.
        return f"{advice.hints}\n{_notes(prediction)}{advice.sql};\n"
    return _left_alone(prediction)


def _notes(prediction: Prediction) -> str:
    lines = [f"Note: {prediction.note}"]
    if prediction.assumes:
        lines += ["It gives the original's result only as long as:"]
        lines += [f"  {line}" for line in prediction.assumes.lines()]
    return "".join(f"-- {printable(line)}\n" for line in lines)


def _left_alone(prediction: Prediction) -> str:
    """The output may be piped to a server, so only whole queries are passed on."""
    (statement,) = split_statements(prediction.query)
    if statement.kind == SELECT and statement.closed:
        return f"-- Left alone: {printable(prediction.note)}\n{prediction.query};\n"
    return f"-- Left out: {printable(prediction.note)}\n"


def rough_time(ms: float) -> str:
    """A time with two digits, which is all that a prediction has.

    >>> [rough_time(ms) for ms in (0.4321, 87.6, 996, 5432, 200_000, 4e8)]
    ['0.43 ms', '88 ms', '1 s', '5.4 s', '3.3 min', '110 h']
    """
    size, unit = next((each for each in _UNITS if ms >= 0.995 * each[0]), _UNITS[-1])
    return f"{float(f'{ms / size:.2g}'):,.12g} {unit}"


def _percent(chance: float | None) -> str:
    return "unknown" if chance is None else f"{min(chance, 0.99):.0%}"


FORMATS: dict[str, Callable[[Prediction], str]] = {
    "tree": as_tree,
    "json": as_json,
    "sql": as_sql,
    "hints": as_hints,
}
