"""Moves that change a candidate's planner settings."""

from collections.abc import Collection
from random import Random

from plancast.advice.planner_settings import EAGER_PARALLEL, SERIAL, Settings, off
from plancast.tuning.symptoms import Symptom

_JOINS = ("nestloop", "hashjoin", "mergejoin")
_SCANS = ("seqscan", "indexscan", "indexonlyscan", "bitmapscan")
_COLLAPSE_LIMITS = ("from_collapse_limit", "join_collapse_limit")
_ANY_ORDER, _WRITTEN_ORDER = (dict.fromkeys(_COLLAPSE_LIMITS, limit) for limit in ("20", "1"))

# Workers and compiled code take time to start, and so cannot pay in a run that is quicker.
_PAYS_ABOVE_MS = {"parallel_setup_cost": 15, "jit_above_cost": 100, "jit_inline_above_cost": 500}


def may_pay(settings: Settings, ms: float) -> bool:
    """Whether settings could beat a run that takes `ms`."""
    return all(ms > least for name, least in _PAYS_ABOVE_MS.items() if name in settings)


class SettingMoves:
    """Groups of alternatives, each with how often it is worth changing."""

    def __init__(self, server: Settings, max_work_mem: int | None) -> None:
        joins = [off(name) for name in _JOINS]
        joins += [off(*(other for other in _JOINS if other != name)) for name in _JOINS]
        scans = [*map(off, _SCANS), off("indexscan", "bitmapscan"), off("seqscan", "bitmapscan")]
        compiled = [{"jit": "on", "jit_above_cost": "0"}]
        compiled += [compiled[0] | {"jit_inline_above_cost": "0", "jit_optimize_above_cost": "0"}]
        self._groups: list[tuple[float, list[Settings]]] = [
            (5, [{}, *joins]),
            (3, [{}, *scans]),
            (3, [{}, SERIAL, EAGER_PARALLEL, EAGER_PARALLEL | off("parallel_hash")]),
            (3, [{}, *_each("random_page_cost", "0.1", "0.5", "1.1", "2", "10", "40")]),
            (2, [{}, *_each("cpu_tuple_cost", "0.001", "0.05", "0.3")]),
            (1, [{}, *_each("cpu_operator_cost", "0.0002", "0.02")]),
            (1, [{}, off("memoize")]),
            (1, [{}, off("material")]),
            (1, [{}, off("sort"), off("hashagg"), off("incremental_sort")]),
            (1, [{}, _ANY_ORDER, _WRITTEN_ORDER]),
            (0.5, [{"jit": "off"}, *compiled]),
        ]
        # In the order in which they are tried. JIT is off under each, so its own is empty.
        self._treatments: list[tuple[Symptom, Settings]] = [
            ("long walk", off("indexscan", "indexonlyscan")),
            ("nested loop", off("nestloop")),
            ("jit", {}),
            ("wide", _ANY_ORDER),
            ("planning", _WRITTEN_ORDER),
            ("filter", EAGER_PARALLEL),
            ("spill", EAGER_PARALLEL),
            ("spill", off("sort", "nestloop")),  # Both are chosen for rows that are taken for few.
        ]
        if max_work_mem and max_work_mem > int(server.get("work_mem", 0)):
            self._groups.append((3, [{}, memory := {"work_mem": f"{max_work_mem}kB"}]))
            self._treatments.insert(2, ("spill", memory))
        # A server may have turned a method off, or made scattered reads cheap, for all queries.
        disabled = [name for name, value in server.items() if value == "off"]
        methods = [name for name in disabled if name.removeprefix("enable_") in _JOINS + _SCANS]
        self._groups += [(1, [{}, {name: "on"}]) for name in methods]

    def allows(self, settings: Settings) -> bool:
        """Whether settings from an earlier run keep within this run's memory."""
        memory = settings.get("work_mem")
        return not memory or any({"work_mem": memory} in group for _, group in self._groups)

    def treating(self, symptoms: Collection[Symptom]) -> list[Settings]:
        """The settings that may treat a plan's symptoms, likeliest first."""
        return [settings for symptom, settings in self._treatments if symptom in symptoms]

    def changed(self, settings: Settings, random: Random) -> Settings:
        (group,) = random.choices([g for _, g in self._groups], [w for w, _ in self._groups])
        names = {name for option in group for name in option}
        return {n: v for n, v in settings.items() if n not in names} | random.choice(group)


def _each(name: str, *values: str) -> list[Settings]:
    return [{name: value} for value in values]
