"""Splits, metrics and plots."""
