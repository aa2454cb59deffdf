#!/usr/bin/env bash
# Tests the fronts against other programs, and lints the code that is not Rust.
# It needs Node.js, and Debian's redis-server, prometheus, chromium, curl, iproute2 and python3-venv,
# and may make namespaces.
set -euo pipefail
cd "$(dirname "$0")/.."

python3 -m venv target/python
target/python/bin/pip install --quiet --disable-pip-version-check 'celery[redis]' django mypy redis ruff
export PATH="$PWD/target/python/bin:$PATH"

dashboard=$PWD/crates/chordal-server/src/http/dashboard
outside=$PWD/crates/chordal-cli/tests/outside
npm ci --silent --prefix "$outside"
"$outside/node_modules/.bin/oxlint" --deny-warnings "$dashboard"/*.js "$outside"/*.js
"$outside/node_modules/.bin/tsc" --noEmit --allowJs --checkJs --strict --target es2024 --module preserve "$dashboard"/*.js
ruff check --no-cache "$outside"/*.py compare scripts
ruff format --no-cache --check compare scripts
mypy --cache-dir target/mypy --strict compare/*.py scripts/*.py scripts/deployment/*.py
promtool test rules deploy/alerts.test.yaml

cargo test --locked --test outside
