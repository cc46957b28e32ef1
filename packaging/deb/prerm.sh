#!/bin/sh
set -eu

profile=${DPKG_ROOT:-}/etc/apparmor.d/wavelock
[ "$1" = remove ] && [ -e "$profile" ] || exit 0
if [ -z "${DPKG_ROOT:-}" ] && aa-enabled --quiet 2> /dev/null; then
    apparmor_parser --remove "$profile" || true
fi
rm "$profile"
