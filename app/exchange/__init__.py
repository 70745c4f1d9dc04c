"""Models that come from a file, and go to one."""
