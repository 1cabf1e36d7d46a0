"""Which function, operator or cast a name means, by its arguments' types and the search path.

It follows the chapter "Type Conversion" of PostgreSQL's manual. A type goes by its pg_type.typname,
an array's with `_` in front, and None is a type that is not known.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, cached_property
from typing import Literal

from msgspec import Struct

UNTYPED = "unknown"  # PostgreSQL's name for a literal that takes its type from its place
CAST = "::"  # the operator under which casts are listed

_CATEGORIES = {"anyarray": "A", "anyenum": "E", "anyrange": "R", "anymultirange": "R"}
_POLYMORPHIC = {*_CATEGORIES, "anyelement", "anynonarray", "anycompatible"}
_POLYMORPHIC |= {f"anycompatible{each}" for each in ("array", "nonarray", "range", "multirange")}

ArgumentTypes = tuple[str | None, ...]


class Signature(Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    """One overload of a function or an operator, or a cast from its one parameter."""

    parameters: tuple[str, ...]
    result: str = ""  # empty if it is not known
    volatility: Literal["i", "s", "v"] = "i"  # immutable, stable or volatile
    strict: bool = True
    kind: Literal["function", "aggregate", "window", "implicit"] = "function"
    returns_set: bool = False
    variadic: bool = False  # Then the last parameter is the type of each further argument.
    defaults: int = 0
    columns: tuple[tuple[str, str], ...] = ()  # names and types of its OUT parameters or its row
    schema: str = ""  # empty for PostgreSQL's own
    extension: str = ""

    def parameters_for(self, count: int) -> tuple[str, ...] | None:
        """The parameters that so many arguments fill, or None if it takes no such number."""
        extra = count - len(self.parameters)
        if extra > 0:
            return self.parameters + self.parameters[-1:] * extra if self.variadic else None
        return self.parameters[:count] if -extra <= self.defaults else None


class Type(Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    """A type that is neither an array nor a row."""

    category: str  # pg_type.typcategory, or "domain"
    preferred: bool = False
    element: str = ""  # a range's subtype, or a domain's base type


Overloads = Mapping[str, tuple[Signature, ...]]


class Resolver:
    def __init__(
        self,
        functions: Overloads,
        operators: Overloads,
        types: Mapping[str, Type],
        path: Sequence[str],
    ) -> None:
        self.functions, self.operators, self.types = functions, operators, types
        self._path = tuple(path) if "pg_catalog" in path else ("pg_catalog", *path)
        self.function, self.operator = cache(self._function), cache(self._operator)

    @cached_property
    def casts(self) -> dict[tuple[str | None, str | None], Signature]:
        return {(each.parameters[0], each.result): each for each in self.operators.get(CAST, ())}

    @cached_property
    def has_own_operators(self) -> bool:
        """Whether users have added an operator or a cast. None of PostgreSQL's is volatile."""
        return any(each.schema for found in self.operators.values() for each in found)

    @cached_property
    def has_own_casts(self) -> bool:
        """Whether users have added a cast that may run where none is written."""
        return any(each.schema and each.kind == "implicit" for each in self.casts.values())

    def visible(self, overloads: Iterable[Signature], schema: str) -> list[Signature]:
        """The overloads in a schema or else on the path, less any that an earlier schema hides."""
        found: dict[object, Signature] = {}
        for name in (schema,) if schema else self._path:
            for each in overloads:
                if (each.schema or "pg_catalog") == name:
                    found.setdefault((each.parameters, each.variadic), each)
        return list(found.values())

    def base(self, name: str) -> str | None:
        """A type as a cast or a signature names it, with a domain as its base type."""
        schema, _, bare = name.rpartition(".")
        element = bare.removeprefix("_")
        if schema and f"{schema}.{element}" in self.types:
            return None  # It shares its name with one of PostgreSQL's own.
        if (found := self.types.get(element)) and found.category == "domain":
            inner = self.base(found.element)
            return inner and "_" * (element != bare) + inner
        return bare or None

    def category(self, name: str | None) -> str | None:
        if found := self.types.get(name or ""):
            return found.category
        return "A" if name and name.startswith("_") else None

    def common(self, types: Iterable[str | None]) -> str | None:
        """The type in which values meet, as in CASE or UNION. It follows select_common_type."""
        first, *others = [each for each in dict.fromkeys(types) if each != UNTYPED] or ["text"]
        for each in others:
            if not self.category(each) or self.category(each) != self.category(first):
                return None
            is_wider = self._converts(first, each) and not self._converts(each, first)
            first = each if is_wider and not self._is_preferred(first) else first
        return first

    def result(self, signature: Signature, types: ArgumentTypes) -> str | None:
        result = signature.result
        if result not in _POLYMORPHIC:
            return self.base(result)
        parameters = signature.parameters_for(len(types)) or ()
        if result.endswith("range"):
            given = (t for p, t in zip(parameters, types, strict=False) if p == result)
            return next((each for each in given if each != UNTYPED), None)
        elements = self._elements(parameters, types, "compatible" in result)
        element = self.common(elements) if elements else None
        is_array = result.endswith("array") and not result.endswith("nonarray")
        return element and ("_" + element.removeprefix("_") if is_array else element)

    def _function(self, name: str, schema: str, types: ArgumentTypes) -> list[Signature]:
        return self._chosen(self.visible(self.functions.get(name, ()), schema), types, types)

    def _operator(self, name: str, schema: str, types: ArgumentTypes) -> list[Signature]:
        alike = tuple(types[~i] if each == UNTYPED else each for i, each in enumerate(types))
        return self._chosen(self.visible(self.operators.get(name, ()), schema), types, alike)

    def _chosen(
        self, overloads: list[Signature], types: ArgumentTypes, exact: ArgumentTypes
    ) -> list[Signature]:
        """The overloads that a call may mean: one, if all its types are known."""
        types = tuple(t if t == UNTYPED or self.category(t) else None for t in types)
        filled = {each: each.parameters_for(len(types)) for each in overloads}
        fit = {s: p for s, p in filled.items() if p is not None and self._accepts(p, types)}
        if None in types or not fit:
            return list(fit) or overloads
        # A column's domain is not kept, so an overload for a domain is never ruled out.
        for_domains = [s for s, p in fit.items() if any(self.base(each) != each for each in p)]
        fit = {s: p for s, p in fit.items() if s not in for_domains}
        best = self._best(list(fit.values()), types) if exact not in fit.values() else [exact]
        return [s for s, p in fit.items() if p in best] + for_domains

    def _best(self, found: list[tuple[str, ...]], types: ArgumentTypes) -> Sequence[ArgumentTypes]:
        """The parameter lists that func_select_candidate prefers."""

        def keep(score: Callable[[tuple[str, ...]], int]) -> None:
            most = max(map(score, found), default=0)
            found[:] = [each for each in found if score(each) == most]

        def suits(parameter: str, given: str | None) -> bool:
            is_kin = self.category(parameter) == self.category(given)
            return parameter == given or (is_kin and self._is_preferred(parameter))

        keep(lambda each: sum(p == t != UNTYPED for p, t in zip(each, types, strict=True)))
        keep(lambda each: sum(map(suits, each, types)))
        wanted = {}
        for i in (i for i, each in enumerate(types) if each == UNTYPED):
            offered = {each[i] for each in found}
            kin = {each for each in offered if self.category(each) == "S"} or offered
            if len(set(map(self.category, kin))) > 1:
                break
            wanted[i] = set(filter(self._is_preferred, kin)) or kin
        else:
            keep(lambda each: all(each[i] in kin for i, kin in wanted.items()))
        if len(known := set(types) - {UNTYPED}) == 1:
            keep(lambda each: self._accepts(each, (*known,) * len(types)))
        return found

    def _accepts(self, parameters: tuple[str, ...], types: ArgumentTypes) -> bool:
        if not all(map(self._converts, types, parameters)):
            return False
        same, compatible = (self._elements(parameters, types, each) for each in (False, True))
        return len(same - {None}) < 2 and (None in compatible or bool(self.common(compatible)))

    def _converts(self, given: str | None, wanted: str | None) -> bool:
        """Whether a value may be passed for a parameter with no written cast."""
        wanted = wanted and self.base(wanted)
        if given is None or wanted is None or given in (wanted, UNTYPED) or wanted == "any":
            return True
        if wanted in _POLYMORPHIC:
            shape = wanted.replace("compatible", "")
            if shape not in _CATEGORIES:
                return shape != "anynonarray" or self.category(given) != "A"
            is_alike = ("multirange" in given) == ("multirange" in shape) or "range" not in shape
            return self.category(given) == _CATEGORIES[shape] and is_alike
        if given.startswith("_") and wanted.startswith("_"):
            return self._converts(given[1:], wanted[1:])
        return (cast := self.casts.get((given, wanted))) is not None and cast.kind == "implicit"

    def _elements(
        self, parameters: tuple[str, ...], types: ArgumentTypes, compatible: bool
    ) -> set[str | None]:
        """What the arguments make of `anyelement`, or of `anycompatible`."""
        found = set()
        for wanted, given in zip(parameters, types, strict=False):
            if (
                wanted in _POLYMORPHIC
                and ("compatible" in wanted) == compatible
                and given != UNTYPED
            ):
                if given and wanted.endswith("range"):
                    given = self.base(self.types.get(given, Type("")).element)
                elif given and wanted in ("anyarray", "anycompatiblearray"):
                    given = given[1:] if given.startswith("_") else None
                found.add(given)
        return found

    def _is_preferred(self, name: str | None) -> bool:
        return name is not None and name in self.types and self.types[name].preferred
