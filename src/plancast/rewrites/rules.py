"""The list of rules. Tuning and the test harness take up whatever stands in it."""

from plancast.rewrites.aggregate_to_window import aggregate_to_window
from plancast.rewrites.carry_filters import carry_filters
from plancast.rewrites.count_to_exists import count_to_exists
from plancast.rewrites.date_range import date_range
from plancast.rewrites.distinct_first import distinct_first
from plancast.rewrites.drop_distinct import drop_distinct
from plancast.rewrites.early_aggregation import early_aggregation
from plancast.rewrites.exists_to_extreme import exists_to_extreme
from plancast.rewrites.fence import fence
from plancast.rewrites.fewer_group_keys import fewer_group_keys
from plancast.rewrites.filter_cte import filter_cte
from plancast.rewrites.first_row_join import first_row_join
from plancast.rewrites.group_before_join import group_before_join
from plancast.rewrites.group_columns_first import group_columns_first
from plancast.rewrites.group_table_first import group_table_first
from plancast.rewrites.grouped_join import grouped_join
from plancast.rewrites.in_to_array import in_to_array
from plancast.rewrites.in_to_exists import in_to_exists
from plancast.rewrites.inline_cte import inline_cte
from plancast.rewrites.join_order import join_order
from plancast.rewrites.keyset_range import keyset_range
from plancast.rewrites.lateral_top_n import lateral_top_n
from plancast.rewrites.limit_branches import limit_branches
from plancast.rewrites.limit_first import limit_first
from plancast.rewrites.needed_groups import needed_groups
from plancast.rewrites.not_in_to_anti_join import not_in_to_anti_join
from plancast.rewrites.or_to_union import or_to_union
from plancast.rewrites.outer_to_anti_join import outer_to_anti_join
from plancast.rewrites.remove_join import remove_join
from plancast.rewrites.rewrite import Rule
from plancast.rewrites.scan_once import scan_once
from plancast.rewrites.semi_join import semi_join
from plancast.rewrites.semi_join_reduction import semi_join_reduction
from plancast.rewrites.separate_aggregates import separate_aggregates
from plancast.rewrites.set_to_join import set_to_join
from plancast.rewrites.share_subquery import share_subquery
from plancast.rewrites.shared_scan import shared_scan
from plancast.rewrites.skip_scan import skip_scan
from plancast.rewrites.sort_after_filter import sort_after_filter
from plancast.rewrites.split_exists import split_exists
from plancast.rewrites.trim_subquery import trim_subquery
from plancast.rewrites.two_level_distinct import two_level_distinct

RULES: tuple[Rule, ...] = (
    join_order,
    early_aggregation,
    not_in_to_anti_join,
    outer_to_anti_join,
    set_to_join,
    split_exists,
    in_to_exists,
    count_to_exists,
    grouped_join,
    first_row_join,
    scan_once,
    aggregate_to_window,
    exists_to_extreme,
    needed_groups,
    semi_join,
    group_before_join,
    separate_aggregates,
    two_level_distinct,
    fewer_group_keys,
    group_table_first,
    group_columns_first,
    shared_scan,
    sort_after_filter,
    limit_first,
    limit_branches,
    lateral_top_n,
    skip_scan,
    distinct_first,
    keyset_range,
    date_range,
    or_to_union,
    carry_filters,
    in_to_array,
    filter_cte,
    inline_cte,
    share_subquery,
    fence,
    remove_join,
    drop_distinct,
    trim_subquery,
    semi_join_reduction,
)
