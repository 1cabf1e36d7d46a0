"""The list of rules. Tuning and the test harness take up whatever stands in it."""

from plancast.rewrites.early_aggregation import early_aggregation
from plancast.rewrites.join_order import join_order
from plancast.rewrites.rewrite import Rule

RULES: tuple[Rule, ...] = (
    join_order,
    early_aggregation,
)
