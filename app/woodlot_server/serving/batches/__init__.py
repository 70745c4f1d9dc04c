"""Predicting a whole stored dataset, as a job."""
