"""The CPUs and memory that this process may use, within the limits of its container or systemd unit."""

import math
import os

import proclimits


def available_threads() -> int:
    n_cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(n_cpus, math.ceil(proclimits.get_cpu_limit() or n_cpus))


def available_memory() -> int:
    """In bytes, counting those that are in use."""
    budget = proclimits.get_memory_budget()
    return budget.limit if budget else os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
