"""The run-time model: a network over the plan tree that gives a time and an interval."""
