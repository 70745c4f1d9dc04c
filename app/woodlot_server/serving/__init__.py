"""Rows in, answers out: predictions, explanations, batches and other servers' protocols."""
