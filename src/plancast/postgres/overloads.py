"""Read a server's types, and the signatures of its functions, operators and casts."""

from collections import defaultdict
from typing import Any

from msgspec import structs
from psycopg2.extensions import cursor as Cursor

from plancast.postgres.tables import TYPE_NAME
from plancast.sql.catalog import Function
from plancast.sql.signatures import CAST, Signature, Type

# A domain with a collation of its own does not pass for its base type.
_TYPES = f"""
SELECT t.oid, {TYPE_NAME}, CASE t.typtype WHEN 'd' THEN 'domain' ELSE t.typcategory::text END,
       t.typispreferred, coalesce(r.rngsubtype, b.oid)
FROM pg_type t
LEFT JOIN pg_type b ON b.oid = t.typbasetype AND b.typcollation = t.typcollation
LEFT JOIN pg_range r ON t.oid IN (r.rngtypid, r.rngmultitypid)
ORDER BY 2
"""

# Objects that initdb did not make have OIDs from 16384, even in pg_catalog.
_FUNCTIONS = """
SELECT p.oid, proname, proargtypes::oid[]::int8[], provariadic, prorettype, provolatile,
       proisstrict, prokind, proretset, pronargdefaults,
       CASE WHEN nspname <> 'pg_catalog' OR p.oid >= 16384 THEN nspname ELSE '' END,
       coalesce(extname, ''),
       coalesce(
           (SELECT json_agg(json_build_array(attname, CASE WHEN attcollation IN (0, 100)
                                                      THEN atttypid::int8 END) ORDER BY attnum)
            FROM pg_attribute WHERE attrelid = t.typrelid AND attnum > 0 AND NOT attisdropped),
           (SELECT json_agg(json_build_array(name, type::int8) ORDER BY n)
            FROM unnest(proargnames, proallargtypes, proargmodes)
                 WITH ORDINALITY a(name, type, mode, n)
            WHERE mode IN ('o', 'b', 't')), '[]')
FROM pg_proc p JOIN pg_namespace n ON n.oid = pronamespace JOIN pg_type t ON t.oid = prorettype
LEFT JOIN pg_depend ON classid = 'pg_proc'::regclass AND objid = p.oid AND deptype = 'e'
LEFT JOIN pg_extension e ON e.oid = refobjid
WHERE prokind <> 'p'
ORDER BY proname, p.oid::regprocedure::text
"""

_OPERATORS = f"""
SELECT oprname::text, array_remove(ARRAY[oprleft, oprright], 0)::int8[], oprresult, oprcode::oid,
       CASE WHEN o.oid >= 16384 THEN nspname::text ELSE '' END, false
FROM pg_operator o JOIN pg_namespace n ON n.oid = oprnamespace WHERE oprcode <> 0
UNION ALL
SELECT '{CAST}', ARRAY[castsource]::int8[], casttarget, castfunc,
       CASE WHEN oid >= 16384 AND castmethod <> 'b' THEN 'pg_catalog' ELSE '' END, castcontext = 'i'
FROM pg_cast
"""

_KINDS: dict[str, Any] = {"f": "function", "a": "aggregate", "w": "window"}


def read_overloads(cursor: Cursor) -> dict[str, Any]:
    """The catalog's `types`, `functions`, `signatures` and `operators`."""
    cursor.execute(_TYPES)
    rows = cursor.fetchall()
    names = defaultdict(str, {oid: name for oid, name, *_ in rows})
    types: dict[str, Type] = {}
    for _, name, category, preferred, element in rows:
        if category != "C" and not (category == "A" and name.rpartition(".")[2].startswith("_")):
            found = Type(category, preferred, names[element])
            # Types of one name in two schemas are known only if they agree.
            types[name] = found if types.get(name, found) == found else Type("domain")
    signatures, operators, by_oid = defaultdict(list), defaultdict(list), {0: Signature(())}
    cursor.execute(_FUNCTIONS)
    for oid, name, parameters, variadic, result, *facts, schema, extension, outputs in cursor:
        volatility, strict, kind, returns_set, defaults = facts
        given = tuple(
            names[each] for each in ([*parameters[:-1], variadic] if variadic else parameters)
        )
        columns = tuple(
            (column or f"column{i}" * (len(outputs) > 1), names[of])
            for i, (column, of) in enumerate(outputs, 1)
        )
        by_oid[oid] = Signature(
            *(given, names[result], volatility, strict, _KINDS[kind], returns_set, bool(variadic)),
            *(defaults, columns, schema, extension),
        )
        if "internal" not in given:  # No query can call it.
            signatures[name].append(by_oid[oid])
    cursor.execute(_OPERATORS)
    for name, parameters, result, code, schema, is_implicit in cursor:
        operators[name].append(
            structs.replace(
                by_oid[code],
                parameters=tuple(names[each] for each in parameters),
                result=names[result],
                kind="implicit" if is_implicit else "function",
                schema=schema,
            )
        )
    return {
        "types": types,
        "functions": {name: _summary(found) for name, found in signatures.items()},
        "signatures": {name: tuple(found) for name, found in signatures.items()},
        "operators": {name: tuple(sorted(operators[name], key=repr)) for name in sorted(operators)},
    }


def _summary(overloads: list[Signature]) -> Function:
    return Function(
        volatile=any(each.volatility == "v" for each in overloads),
        aggregate=any(each.kind == "aggregate" for each in overloads),
        returns_set=any(each.returns_set for each in overloads),
        user_defined=any(each.schema for each in overloads),
    )
