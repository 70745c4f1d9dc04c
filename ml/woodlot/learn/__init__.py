"""Learners: one tree, forests and boosting, all on the one grower."""
