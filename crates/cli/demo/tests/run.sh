#!/bin/sh
status=0
while read -r year expected; do
    answer=$(sh src/leap.sh "$year")
    if [ "$answer" != "$expected" ]; then
        echo "$year: expected $expected, got $answer"
        status=1
    fi
done < tests/years.txt
exit "$status"
