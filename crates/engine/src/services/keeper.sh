#!/bin/sh
# Runs a service until stdin closes, which it does however the engine ends. It leads a process group of its own.
start=$1 stop=$2 dir=$3
trap '' TERM

# `cat` ends only when every process of the service has let go of its output.
{
    trap - TERM
    sh -ec "$start"
    echo $? > "$dir/status"
} < /dev/null 2>&1 | cat > "$dir/output" &
output=$!
trap : TERM

read -r _
kill -s TERM 0
sh -c "$stop" &
stopping=$!
(sleep 60 && kill -s KILL "$stopping") &
wait "$stopping"
(sleep 5 && kill -s KILL "$output") &
wait "$output"
rm -rf "$dir"
kill -s KILL 0
