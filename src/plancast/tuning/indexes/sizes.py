"""How large an index would be."""

import math

from plancast.planner.distribution import Distribution
from plancast.sql.catalog import Attribute, Table
from plancast.tuning.indexes.definition import Definition, Key
from plancast.tuning.indexes.prices import PAGE_BYTES
from plancast.tuning.indexes.samples import SampledStatistics

_HEADER, _POINTER, _ROW_ID, _FILLED = 8, 4, 6, 0.89
_HASH_ENTRY = 32
# Bytes of a GIN index for each byte of the values: a trigram starts at every character.
_TRIGRAM_SPREAD, _GIN_SPREAD = 2.5, 0.6


def estimated_bytes(definition: Definition, table: Table, samples: SampledStatistics) -> int:
    if definition.kind == "statistics":
        return 0
    rows = max(table.rows, table.pages) * math.prod(each.share for each in definition.where)
    keys = [Distribution(attribute_of(key, table, samples), rows) for key in definition.keys]
    included = [Distribution(table.column[name], rows) for name in definition.included]
    width = sum(each.width for each in keys + included)
    entry = _HEADER + 8 * math.ceil(width / 8) + _POINTER
    if definition.kind == "gin":
        size = rows * width * (_TRIGRAM_SPREAD if definition.keys[0].is_trigram else _GIN_SPREAD)
    elif definition.kind == "hash":
        size = rows * _HASH_ENTRY
    else:
        size = rows * entry
        if not included and all(each.type not in ("numeric", "float4", "float8") for each in keys):
            # Equal keys are stored once, with a list of their rows.
            size = min(size, math.prod(each.distinct for each in keys) * entry + rows * _ROW_ID)
    return PAGE_BYTES * (math.ceil(size / _FILLED / PAGE_BYTES) + max(len(table.children), 1))


def attribute_of(key: Key, table: Table, samples: SampledStatistics) -> Attribute:
    """A key's column, or its expression as if that were one."""
    if key.column:
        return table.column[key.column]
    return Attribute(key.text, "text", statistics=samples.statistics(table, key.text))
