"""Models and baselines, and what they predict for held-out queries."""
