"""Advice that is proven by measurement, and a model that learns from it."""
