#!/bin/sh
# Installed as wave-NAME, this runs `wave NAME`. An npm package can hold no links.
self=$(readlink -f "$0")
exec "${self%/*}/wave" "${self##*/wave-}" "$@"
