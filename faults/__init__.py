"""Breaks a live Woodlot on purpose, and checks what it promises. See docs/how-to/deploying.md."""
