"""The attention network that learns the planner from statistics, and boosted trees beside it."""
