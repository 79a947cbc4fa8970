"""Prefect: flows, deployments and artifacts."""
