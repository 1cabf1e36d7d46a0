"""The list of rules. Tuning and the test harness take up whatever stands in it."""

from plancast.rewrites.count_to_exists import count_to_exists
from plancast.rewrites.early_aggregation import early_aggregation
from plancast.rewrites.exists_to_extreme import exists_to_extreme
from plancast.rewrites.fewer_group_keys import fewer_group_keys
from plancast.rewrites.grouped_join import grouped_join
from plancast.rewrites.in_to_exists import in_to_exists
from plancast.rewrites.join_order import join_order
from plancast.rewrites.needed_groups import needed_groups
from plancast.rewrites.not_in_to_anti_join import not_in_to_anti_join
from plancast.rewrites.rewrite import Rule
from plancast.rewrites.semi_join import semi_join
from plancast.rewrites.separate_aggregates import separate_aggregates
from plancast.rewrites.shared_scan import shared_scan
from plancast.rewrites.two_level_distinct import two_level_distinct

RULES: tuple[Rule, ...] = (
    join_order,
    early_aggregation,
    not_in_to_anti_join,
    in_to_exists,
    count_to_exists,
    grouped_join,
    exists_to_extreme,
    needed_groups,
    semi_join,
    separate_aggregates,
    two_level_distinct,
    fewer_group_keys,
    shared_scan,
)
