"""Breaks a live Woodlot on purpose, and checks what it promises. See docs/contributing.md."""
