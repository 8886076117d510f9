"""dowse convert against inferno."""
import os
import shutil
from pathlib import Path

import perf_text
from measure import DOWSE, check, in_turn, report_ratio, run

INFERNO = "inferno-collapse-perf"


def compare(what: str, walks: int | None, most: float | None) -> None:
    """Each writes to its standard output, which is a new file."""
    text = Path("perf.txt")
    counts = perf_text.write(text, 200, walks)
    truth = sorted(f"{stack} {count * perf_text.PERIOD_NS}" for stack, count in counts.items())
    with open(text) as written:
        os.fsync(written)  # Or the kernel would write it out during the runs.

    def milliseconds(*command: str | Path) -> float:
        done = run(*command, text)
        check(sorted(done.output.splitlines()) == truth, f"{command[0]} gave other stacks or weights than the text has")
        return done.seconds * 1e3

    own, peer = in_turn(7, lambda: milliseconds(DOWSE, "convert"), lambda: milliseconds(INFERNO, "--nthreads", "2"))
    text.unlink()
    report_ratio(f"perf script to folded, 200 MB, {what}", own, peer, "ms", "inferno", most)


def convert() -> None:
    """200 MB of perf script text to folded stacks."""
    if not shutil.which(INFERNO):
        print(f"perf script to folded: skipped, as PATH has no {INFERNO}", flush=True)
        return
    compare("distinct stacks", None, 0.2)
    compare("1,000 call paths", 1000, None)
