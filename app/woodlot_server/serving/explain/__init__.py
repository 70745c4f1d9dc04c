"""Explanations of models, and statistics of datasets."""
