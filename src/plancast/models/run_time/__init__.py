"""The run-time model: a network and boosted trees that give a plan's time and an interval."""
