"""The Kedro stages: wiring and parameters only."""
