"""Turning a dataset into a new model version."""
