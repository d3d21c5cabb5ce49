#!/usr/bin/env bash
# Runs two steps in one session, with grpcurl: session.sh SOCKET    (`anvil status` prints the socket)
set -euo pipefail
grpcurl -plaintext -d @ "unix://$1" anvil.v1.Sessions/Session <<'JSON' | grep valueJson
{"open": {}}
{"step": {"code": "total = 10 + 30"}}
{"step": {"code": "total * rate", "variables": {"rate": "1.25"}}}
JSON
