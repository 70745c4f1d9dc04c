# shellcheck shell=bash
make clients
must_run tests/protocols/
