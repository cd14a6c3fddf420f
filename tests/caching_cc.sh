#!/usr/bin/env bash
# `cc ... -o FILE`, which builds each library once in a run of the tests. They start dozens of processes that need one.
set -e
kept=$COMPILED_LIBRARIES/$(echo "${*:1:$#-1}" | cksum | tr ' ' -)
if [ -f "$kept" ]; then exec cp "$kept" "${!#}"; fi
cc "$@"
cp "${!#}" "$kept.$$" && mv "$kept.$$" "$kept"
