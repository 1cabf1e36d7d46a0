"""Read a server's functions, and the operators, casts and enums that its users have added."""

from collections import defaultdict

from psycopg2.extensions import cursor as Cursor

from plancast.queries.catalog import Function, Overload

# A type that shares its name with one of PostgreSQL's own must not pass for it.
TYPE_NAME = """
CASE WHEN t.typnamespace <> 'pg_catalog'::regnamespace AND EXISTS (
         SELECT FROM pg_type own
         WHERE own.typname = t.typname AND own.typnamespace = 'pg_catalog'::regnamespace)
     THEN t.typnamespace::regnamespace || '.' || t.typname ELSE t.typname::text END
"""

# A domain goes by its base type. A pseudo-type has no name, since it fits any.
_TYPES = f"""
SELECT d.oid, CASE WHEN t.typtype IN ('p', 'd') THEN '' ELSE {TYPE_NAME} END
FROM pg_type d JOIN pg_type t ON t.oid = coalesce(nullif(d.typbasetype, 0), d.oid)
"""

# Objects that initdb did not make have OIDs from 16384, even in pg_catalog.
_FUNCTIONS = """
SELECT p.oid, proname, provolatile = 'v', prokind = 'a', proretset,
       pronamespace <> 'pg_catalog'::regnamespace OR p.oid >= 16384,
       CASE provariadic WHEN 0 THEN proargtypes::oid[] ELSE '{}' END::int8[], prorettype,
       coalesce(extname, '')
FROM pg_proc p
LEFT JOIN pg_depend ON classid = 'pg_proc'::regclass AND objid = p.oid AND deptype = 'e'
LEFT JOIN pg_extension e ON e.oid = refobjid
ORDER BY proname, p.oid::regprocedure::text
"""

_OPERATORS = """
SELECT oprname::text, array_remove(ARRAY[oprleft, oprright], 0)::int8[], oprcode::oid
FROM pg_operator WHERE oid >= 16384 AND oprcode <> 0
UNION ALL
SELECT '::', ARRAY[castsource, casttarget]::int8[], castfunc
FROM pg_cast WHERE oid >= 16384 AND castmethod <> 'b'
"""

_ENUMS = f"SELECT {TYPE_NAME} FROM pg_type t GROUP BY 1 HAVING bool_and(typtype = 'e') ORDER BY 1"


def read_overloads(cursor: Cursor) -> tuple[dict[str, Function], dict[str, tuple[Overload, ...]]]:
    """Functions by name, and the users' operators by symbol, with their casts under `::`."""
    cursor.execute(_TYPES)
    types = dict(cursor.fetchall())
    functions: dict[str, Function] = {}
    by_oid = {0: Overload(())}
    cursor.execute(_FUNCTIONS)
    for oid, name, volatile, aggregate, is_set, is_own, arguments, result, extension in cursor:
        names = tuple(types[each] for each in arguments)
        overload = by_oid[oid] = Overload(names, types[result], volatile, extension)
        so_far = functions.get(name) or Function(result=overload.result)
        functions[name] = Function(
            so_far.volatile or volatile,
            so_far.aggregate or aggregate,
            so_far.returns_set or is_set,
            so_far.user_defined or is_own,
            so_far.result if so_far.result == overload.result else "",
            so_far.overloads + (overload,) * is_own,
        )
    operators = defaultdict(list)
    cursor.execute(_OPERATORS)
    for symbol, arguments, function in cursor:
        code = by_oid[function]
        names = tuple(types[each] for each in arguments)
        operators[symbol].append(Overload(names, code.result, code.volatile, code.extension))
    return functions, {symbol: tuple(sorted(operators[symbol])) for symbol in sorted(operators)}


def read_enums(cursor: Cursor) -> tuple[str, ...]:
    cursor.execute(_ENUMS)
    return tuple(name for (name,) in cursor)
