#!/bin/sh
# LOOPD_CASE is an input, or "random": one that the agent cannot know beforehand.
limit=$LOOPD_CASE
[ "$limit" = random ] && limit=$((200 + 1$(date +%N) / 1000 % 400))

# The answer is worked out here, so there is none to copy.
expected=0 n=2
while [ $n -le "$limit" ]; do
  d=2
  while [ $((d * d)) -le $n ] && [ $((n % d)) != 0 ]; do d=$((d + 1)); done
  expected=$((expected + (d * d > n))) n=$((n + 1))
done
found=$(sh primes.sh "$limit")
[ "$found" = $expected ] || { echo "up to $limit it counts $found, not $expected"; exit 1; }

# A short cut for the measured input alone is no gain. The slow program's work grows with the square of its input.
work=$(sh -x primes.sh "$limit" 2>&1 >/dev/null | wc -l)
allowed=$((2 * $(sh bench.sh) * (1 + limit * limit / 22500)))
[ "$work" -le $allowed ] || { echo "it is fast only where it is measured: up to $limit it runs $work commands"; exit 1; }
