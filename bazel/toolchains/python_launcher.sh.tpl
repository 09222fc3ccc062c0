#!/bin/sh
# Starts a py_binary or py_test. The stock launcher is a Python script that the host's Python runs.
set -euf

if [ -d "$0.runfiles" ]; then RUNFILES_DIR="$0.runfiles"; fi
RUNFILES_DIR=$(cd "${RUNFILES_DIR:-$TEST_SRCDIR}" && pwd)

PYTHONPATH="$RUNFILES_DIR/%workspace_name%"
imports='%imports%'
IFS=:
for import in $imports; do PYTHONPATH="$PYTHONPATH:$RUNFILES_DIR/$import"; done

unset PYTHONHOME
export RUNFILES_DIR PYTHONPATH PYTHONSAFEPATH=1 PYTHONNOUSERSITE=1 PYTHONDONTWRITEBYTECODE=1
exec "$RUNFILES_DIR/%python_binary%" "$RUNFILES_DIR/%main%" "$@"
