"""Woodlot beside its peers. docs/reference/performance.md has the method and the figures."""
