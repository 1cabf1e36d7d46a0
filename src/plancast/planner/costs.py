"""The planner's settings, and the cost formulas that several kinds of node share."""

import math
from collections.abc import Mapping
from datetime import UTC, tzinfo
from zoneinfo import ZoneInfo

PAGE_BYTES = 8192
DISABLED = 1e10


class Costs:
    """A server's cost settings. Those missing from the catalog have PostgreSQL's defaults."""

    def __init__(self, settings: Mapping[str, str], server_version: int) -> None:
        def number(name: str, default: float) -> float:
            return float(settings.get(name, default))

        def penalty(name: str) -> float:
            return DISABLED if settings.get(f"enable_{name}") == "off" else 0.0

        self.version = server_version // 10000
        self.seq_page = number("seq_page_cost", 1)
        self.random_page = number("random_page_cost", 4)
        self.tuple = number("cpu_tuple_cost", 0.01)
        self.index_tuple = number("cpu_index_tuple_cost", 0.005)
        self.operator = number("cpu_operator_cost", 0.0025)
        self.parallel_tuple = number("parallel_tuple_cost", 0.1)
        self.parallel_setup = number("parallel_setup_cost", 1000)
        self.cache_pages = number("effective_cache_size", 524288)
        self.work_bytes = number("work_mem", 4096) * 1024
        self.hash_bytes = self.work_bytes * number("hash_mem_multiplier", 2)
        self.max_workers = int(number("max_parallel_workers_per_gather", 2))
        self.parallel_table_pages = number("min_parallel_table_scan_size", 1024)
        self.parallel_index_pages = number("min_parallel_index_scan_size", 64)
        self.join_collapse_limit = int(number("join_collapse_limit", 8))
        genetic = settings.get("geqo") != "off"
        self.geqo_threshold = number("geqo_threshold", 12) if genetic else math.inf
        self.geqo_effort = number("geqo_effort", 5)
        self.bytewise_text = settings.get("lc_collate", "C") in ("C", "POSIX")
        self.time_zone = _time_zone(settings.get("TimeZone", "UTC"))
        self.no_seq_scan, self.no_index_scan = penalty("seqscan"), penalty("indexscan")
        self.no_index_only, self.no_bitmap = penalty("indexonlyscan"), penalty("bitmapscan")
        self.no_hash_join, self.no_merge_join = penalty("hashjoin"), penalty("mergejoin")
        self.no_nested_loop, self.no_memoize = penalty("nestloop"), penalty("memoize")
        self.no_material, self.no_sort = penalty("material"), penalty("sort")
        self.no_hash_aggregate = penalty("hashagg")

    def sort(self, rows: float, width: float, keep: float = math.inf) -> float:
        """The work before a sort's first row, if `keep` rows are wanted: `cost_tuplesort`."""
        size, rows = row_bytes(rows, width), max(rows, 2.0)
        kept_size = row_bytes(keep, width) if keep < rows else size
        comparisons = 2 * self.operator * rows
        if kept_size > self.work_bytes:
            fan_in = min(max(self.work_bytes // (34 * PAGE_BYTES), 6), 500)
            passes = max(math.ceil(math.log(size / self.work_bytes, fan_in)), 1)
            page = 0.75 * self.seq_page + 0.25 * self.random_page
            return comparisons * math.log2(rows) + 2 * math.ceil(size / PAGE_BYTES) * passes * page
        bounded = rows > 2 * keep or size > self.work_bytes
        return comparisons * math.log2(2 * min(keep, rows) if bounded else rows) + self.no_sort

    def spill(self, rows: float, width: float) -> float:
        """Writing or reading a store of rows, if it outgrows memory."""
        size = row_bytes(rows, width)
        return self.seq_page * math.ceil(size / PAGE_BYTES) if size > self.work_bytes else 0.0

    def pages_fetched(self, fetches: float, pages: float, competing_pages: float) -> float:
        """The reads behind scattered fetches, after Mackert and Lohman: `index_pages_fetched`."""
        pages = pages or 1.0
        cached = math.ceil(self.cache_pages * pages / max(competing_pages, 1)) or 1
        touched = 2 * pages * fetches / (2 * pages + fetches)
        if pages <= cached:
            return pages if touched >= pages else math.ceil(touched)
        filling = 2 * pages * cached / (2 * pages - cached)
        if fetches > filling:
            touched = cached + (fetches - filling) * (pages - cached) / pages
        return math.ceil(touched)

    def workers(self, pages: float, threshold: float) -> int:
        """One worker at the threshold, and another at each tripling: `compute_parallel_worker`."""
        if pages < threshold:
            return 0
        return min(1 + int(math.log(max(pages, 1) / max(threshold, 1), 3) + 1e-9), self.max_workers)


def _time_zone(name: str) -> tzinfo:
    try:
        return ZoneInfo(name)
    except (LookupError, OSError, ValueError):  # PostgreSQL also takes POSIX rules, such as UTC+3.
        return UTC


def row_bytes(rows: float, width: float) -> float:
    return rows * ((width + 7) // 8 * 8 + 24)


def parallel_divisor(workers: int) -> float:
    """How many processes share the rows, the leader among them: `get_parallel_divisor`."""
    return workers + max(1 - 0.3 * workers, 0.0)
