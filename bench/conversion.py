"""dowse convert against inferno."""
import shutil
from pathlib import Path

import perf_text
from measure import DOWSE, check, folded_totals, in_turn, report_ratio, run


def convert() -> None:
    """200 MB of perf script text to folded stacks."""
    samples = perf_text.write(Path("perf.txt"), 200, 10_000)
    # inferno takes 33 times as long as wc -l, so a quarter of its time is 8.25 times wc's.
    inferno = shutil.which("inferno-collapse-perf")
    peer = (inferno, "--nthreads", "2", "perf.txt") if inferno else ("wc", "-l", "perf.txt")
    own = (DOWSE, "convert", "perf.txt", "--format", "folded", "-o", "-")
    own_time, peer_time = in_turn(9, lambda: run(*own, keep_output=False).seconds,
                                  lambda: run(*peer, keep_output=False).seconds)
    run(DOWSE, "convert", "perf.txt", "-o", "own.folded")
    check(folded_totals(Path("own.folded")) in (samples, samples * perf_text.PERIOD_NS), "the total is wrong")
    report_ratio("perf script to folded, 200 MB", own_time * 1e3, peer_time * 1e3, "ms",
                 "inferno" if inferno else "wc -l", 0.25 if inferno else 8.25)
