"""Makes the text of `perf script` for an imaginary server: random walks down a call graph of 5,000 functions."""
import functools
import random
from collections import Counter
from pathlib import Path

FUNCTIONS = 5000
CALL_WEIGHTS = (40, 30, 20, 10)
PERIOD_NS = 1_001_001
NAMES = [f"crate{i % 37}::module{i % 211}::Type{i % 53}::function_{i}" for i in range(FUNCTIONS)]


@functools.cache
def frame(function: int, offset: int) -> str:
    module = "/usr/local/bin/server" if function % 5 else "/usr/lib/x86_64-linux-gnu/libc.so.6"
    return f"\t{0x400000 + function * 0x200 + offset:16x} {NAMES[function]}+{offset:#x} ({module})\n"


def write(path: Path, megabytes: float, walks: int | None = None) -> Counter[str]:
    """Each sample is a new walk of 8 to 40 calls, or one of that many, on one of 4 threads.

    Returns the number of samples of each folded stack.
    """
    chance = random.Random(1)
    callees = [chance.choices(range(FUNCTIONS), k=len(CALL_WEIGHTS)) for _ in range(FUNCTIONS)]

    def walk() -> tuple[int, str, str]:
        function, callers, names = 0, [], [NAMES[0]]
        for site in chance.choices(range(len(CALL_WEIGHTS)), CALL_WEIGHTS, k=chance.randint(8, 40)):
            callers.append(frame(function, 16 + 24 * site))
            function = callees[function][site]
            names.append(NAMES[function])
        return function, "".join(reversed(callers)), ";".join(names)

    usual = [walk() for _ in range(walks or 0)]
    stacks: Counter[str] = Counter()
    size = samples = 0
    with open(path, "w") as out:
        while size < megabytes * 1e6:
            leaf, callers, folded = chance.choice(usual) if usual else walk()
            thread = chance.randrange(4)
            samples += 1
            stacks[f"worker-{thread};{folded}"] += 1
            size += out.write(f"worker-{thread} {100 + thread} {100 + samples / 1000:.6f}: {PERIOD_NS:>10} "
                              f"cpu-clock:ppp: \n{frame(leaf, chance.randrange(64))}{callers}\n")
    return stacks
