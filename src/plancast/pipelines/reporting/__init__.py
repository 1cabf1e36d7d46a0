"""Metrics, plots and MLflow runs."""
