"""A pytest plugin for CI: `--must-run PREFIX` fails the run if such a test is skipped, or if none passes."""

import pytest


def pytest_addoption(parser):
    parser.addoption("--must-run", action="append", default=[], metavar="PREFIX", help="of test ids")


@pytest.hookimpl(wrapper=True)
def pytest_runtestloop(session):
    result = yield
    if hasattr(session.config, "workerinput"):  # one of xdist's processes, which sees only some tests
        return result
    terminal = session.config.pluginmanager.get_plugin("terminalreporter")
    passed, skipped = ([each.nodeid for each in terminal.stats.get(end, [])] for end in ("passed", "skipped"))
    faults = []
    for prefix in session.config.getoption("must_run"):
        faults += [f"{test} was skipped" for test in skipped if test.startswith(prefix)]
        if not any(test.startswith(prefix) for test in passed):
            faults.append(f"no test of {prefix} passed")
    if faults:
        session.shouldfail = f"--must-run: {'; '.join(faults)}"
        raise session.Failed(session.shouldfail)
    return result
