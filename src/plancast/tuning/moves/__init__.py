"""The moves that make new candidates from those that have been measured."""
