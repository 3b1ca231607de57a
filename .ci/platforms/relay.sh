#!/bin/bash
# Runs RELAY_COMPILER on the job that relay.c has left in this folder, with Windows' paths made those of Linux.
mapfile -t words < <(sed -E 's|\\|/|g; s|([A-Z]):/|'"$RELAY_DRIVES"'/\L\1:/|g' command | xargs printf '%s\n')
ZIG_LOCAL_CACHE_DIR=$PWD "$RELAY_COMPILER" "${words[@]:1}" $RELAY_FLAGS < input > output 2> errors || touch failed
touch done
