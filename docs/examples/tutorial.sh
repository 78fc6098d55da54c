#!/usr/bin/env bash
# Runs the commands of docs/tutorial.md, and stops at the first that fails.
# It needs roost on PATH; `make tutorial` sees to that.
set -eu
cd "$(dirname "$0")/../.."
unset ROOST_NATS_URL ROOST_HTTP_URL ROOST_ROUTER_URL ROOST_TOKEN ROOST_OUTPUT ROOST_TENANT
trap 'jobs -p | xargs -r kill' EXIT

# A test that fails before && would not stop the shell.
# shellcheck disable=SC2016
eval "$(sed -n '/^```sh$/,/^```$/{/^```/d;s/^\(test .*\) && /\1; /;p}' docs/tutorial.md)"
