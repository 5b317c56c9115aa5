"""Mirroring a workspace in MLflow."""
