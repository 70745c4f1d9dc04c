"""Reads files into typed tables, and turns tables and requests into the numbers a model sees."""
