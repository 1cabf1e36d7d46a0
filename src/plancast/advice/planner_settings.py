"""Groups of PostgreSQL's planner settings that advice is made of."""

Settings = dict[str, str]


def off(*methods: str) -> Settings:
    return {f"enable_{method}": "off" for method in methods}


# Before version 18 a disabled method inflates the cost, which would switch compilation on.
NO_JIT = {"jit": "off"}
SERIAL = {"max_parallel_workers_per_gather": "0"}
# The number of workers stays within the server's own limit.
EAGER_PARALLEL = {
    "parallel_setup_cost": "0",
    "parallel_tuple_cost": "0.01",
    "min_parallel_table_scan_size": "0",
    "min_parallel_index_scan_size": "0",
}
CACHED = {"random_page_cost": "1.1"} | off("mergejoin")
