# shellcheck shell=bash
from_conda_forge npm nodejs
npm ci --prefix tests/client/typescript --ignore-scripts --no-audit --no-fund
must_run tests/client/
