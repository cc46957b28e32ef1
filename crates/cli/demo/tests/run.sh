#!/bin/sh
status=0 number=0
echo "1..$(grep -c . tests/years.txt)"
while read -r year expected; do
    number=$((number + 1))
    if [ "$(sh src/leap.sh "$year")" = "$expected" ]; then
        echo "ok $number - year $year"
    else
        echo "not ok $number - year $year"
        status=1
    fi
done < tests/years.txt
exit "$status"
