# shellcheck shell=bash
from_debian chromium chromium
must_run tests/console/
