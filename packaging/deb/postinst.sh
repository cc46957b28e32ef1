#!/bin/sh
set -eu

# Only AppArmor 4 restricts user namespaces, and an older parser would fail on the profile at each boot.
profiles=${DPKG_ROOT:-}/etc/apparmor.d
[ "$1" = configure ] && [ -e "$profiles/abi/4.0" ] || exit 0
cp "${DPKG_ROOT:-}/usr/share/wavelock/apparmor-profile" "$profiles/wavelock"
if [ -z "${DPKG_ROOT:-}" ] && aa-enabled --quiet 2> /dev/null; then
    apparmor_parser --replace "$profiles/wavelock" || echo "The profile did not load: run 'wave doctor'." >&2
fi
