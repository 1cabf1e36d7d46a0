"""A query as sub-joins and their splits, described by statistics alone."""
