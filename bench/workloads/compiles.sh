#!/bin/bash
# Compiles C files two at a time, over and over. usage: compiles.sh SECONDS INCLUDE-DIRECTORY FILE...
limit=$1 include=$2
shift 2
while ((SECONDS < limit)); do
	printf '%s\n' "$@" | xargs -P 2 -n 1 gcc -O2 -g -D_GNU_SOURCE -I "$include" -I "$include/../include" -c -o /dev/null
done
