"""Breaks a live Woodlot on purpose, and checks what it promises. docs/deploying.md describes each trial."""
