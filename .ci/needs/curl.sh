# shellcheck shell=bash
from_debian curl curl
must_run tests/project/test_readme.py
