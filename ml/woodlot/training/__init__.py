"""From a table and a request to a model with honest metrics."""
