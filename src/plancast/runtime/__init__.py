"""What Kedro and MLflow lack: whole versions, lineage, reuse, runners and signals."""
