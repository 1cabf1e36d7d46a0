"""Values for a template that its log may lack: common, middling and rare ones, and small pages.

A slow log holds only the values that were slow, and advice must not harm the others.
"""

from typing import NamedTuple

from plancast.advice.stored import Values
from plancast.postgres.timing import Stopwatch
from plancast.sql.query import Query
from plancast.tuning.values.ladders import ladders_of
from plancast.tuning.values.places import Place, Places
from plancast.tuning.values.terms import Assignment

_MOST_VARIED = 12  # groups of placeholders


class Draw(NamedTuple):
    values: Values
    varied: frozenset[int]  # the numbers of the placeholders that differ from the log's


class Draws(NamedTuple):
    sets: list[Draw]
    choosing: frozenset[int]  # the placeholders that choose rows, whether or not they are varied


def draw_values(query: Query, logged: Values, stopwatch: Stopwatch) -> Draws:
    """Vary the placeholders of each comparison in turn, and then those of all at once."""
    places = Places(query, stopwatch).under(dict(enumerate(logged, start=1)))
    places = [each for each in places if each.use.chooses]
    varied = [*filter(None, (_ends_and_middle(each, logged) for each in places[:_MOST_VARIED]))]
    # NULL often means "do not filter".
    changes = [each for some in varied for each in (*some, dict.fromkeys(some[0]))]
    for end in (0, -1) if len(varied) > 1 else ():
        changes.append({n: value for some in varied for n, value in some[end].items()})
    sets = [
        Draw(tuple(change.get(n, value) for n, value in enumerate(logged, 1)), frozenset(change))
        for change in changes
    ]
    return Draws(list(dict.fromkeys(sets)), frozenset().union(*(e.use.numbers for e in places)))


def _ends_and_middle(place: Place, logged: Values) -> list[Assignment]:
    """Nothing, where the rungs are mere guesses: the log's own values are the better ones."""
    found: list[Assignment] = []
    needs_no_table = place.use.kind in ("limit", "offset", "switch")
    for ladder in ladders_of(place, logged) if place.is_known or needs_no_table else ():
        rungs = [each for i, each in enumerate(ladder.rungs) if each and i != ladder.start]
        found += [rungs[i] for i in sorted({0, len(rungs) // 2, len(rungs) - 1}) if rungs]
    return found
