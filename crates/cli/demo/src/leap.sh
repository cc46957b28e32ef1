#!/bin/sh
# Prints whether a year is a leap year.
year=$1
if [ $((year % 4 == 0)) -eq 1 ]; then echo yes; else echo no; fi
