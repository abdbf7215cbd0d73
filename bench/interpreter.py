"""A loop that keeps CPython busy. With an argument it runs that many rounds, and prints a digest. Without, it
answers each line of its input with the seconds that one round took, and a digest."""

import sys
import time


def mix(value: int, word: str) -> int:
    return (value * 31 + len(word)) % 1000003


def one_round() -> int:
    counts: dict[str, int] = {}
    digest = 0
    for number in range(300_000):
        word = str(number % 1009)
        counts[word] = counts.get(word, 0) + 1
        digest = mix(digest + counts[word], word)
    return digest


if len(sys.argv) > 1:
    print(sum(one_round() for _ in range(int(sys.argv[1]))))
else:
    for _ in sys.stdin:
        start = time.perf_counter()
        result = one_round()
        print(f"{time.perf_counter() - start:.9f} {result}", flush=True)
