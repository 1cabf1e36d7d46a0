"""Carry proven advice over to other page sizes, dates and lists than those of the workload."""
