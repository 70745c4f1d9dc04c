"""The requests that are hardest on a server, all at once, beside a steady stream of one-row predictions."""
