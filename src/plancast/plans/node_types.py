"""The nodes that EXPLAIN prints in PostgreSQL 14 to 18."""

JOINS = {"Nested Loop": "nested_loop", "Hash Join": "hash_join", "Merge Join": "merge_join"}
AGGREGATES = ("Aggregate", "Group", "Unique")
GATHERS = ("Gather", "Gather Merge")

_BY_INPUTS = {
    0: "Seq Scan, Sample Scan, Index Scan, Index Only Scan, Bitmap Index Scan, Tid Scan, "
    "Tid Range Scan, Function Scan, Table Function Scan, Values Scan, CTE Scan, "
    "Named Tuplestore Scan, WorkTable Scan, Foreign Scan, Custom Scan, Result, Append, "
    "Merge Append, BitmapAnd, BitmapOr",
    1: "Bitmap Heap Scan, Subquery Scan, Hash, Materialize, Memoize, Sort, Incremental Sort, "
    "Group, Aggregate, WindowAgg, Unique, SetOp, LockRows, Limit, Gather, Gather Merge, "
    "ProjectSet, ModifyTable",
    2: "Nested Loop, Hash Join, Merge Join, Recursive Union",
}

# The fewest children that a node has, by its name in the plan encoding.
INPUTS = {name.lower(): count for count, names in _BY_INPUTS.items() for name in names.split(", ")}

# Words that may stand before a node's name there: `parallel right anti hash join`.
QUALIFIERS = (
    *("parallel", "partial", "finalize"),
    *("inner", "left", "right", "full", "semi", "anti"),
    *("plain", "hashed", "sorted", "mixed"),
)
