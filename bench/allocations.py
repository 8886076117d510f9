"""What `dowse allocs` adds to each malloc and free, against heaptrack."""
import math
import shutil
from pathlib import Path

from measure import DOWSE, PROGRAMS, check, folded_totals, in_turn, report, report_ratio, run

PROGRAM = PROGRAMS / "allocator"
ROUNDS = 30
INTERVAL = 512 << 10
PER_PAIR = r"ns per pair: (\S+)"
KEPT_BYTES = r"^kept: (\d+) bytes"


def leaks() -> float:
    done = run(DOWSE, "allocs", "--leaks", "--top", 1000, "--", PROGRAM, ROUNDS)
    check(done.number(r"^(\d+) bytes in \d+ blocks are not freed") == done.number(KEPT_BYTES) and
          done.number(r"(\d+) blocks are not freed") == done.number(r"^kept: .* (\d+) blocks"), "dowse has other leaks")
    check(done.output.count("`_start+") == done.output.count(" from\n") > 0 and
          "INCOMPLETE" not in done.output and not done.messages, "dowse lost calls or frames")
    return done.number(PER_PAIR)


def sampled() -> float:
    done = run(DOWSE, "allocs", "--sample", INTERVAL, "--", PROGRAM, ROUNDS)
    made = done.number(r"^made: (\d+) bytes")
    check(done.number(r"^(\d+) bytes in \d+ allocations in all") == made and
          done.number(r"(\d+) allocations in all") == done.number(r"^made: .* (\d+) calls"), "dowse has other totals")
    expected = made / INTERVAL
    check(abs(done.number(r"stacks are estimated from (\d+)") - expected) < 5 * math.sqrt(expected) and
          "INCOMPLETE" not in done.output and not done.messages, "dowse took too many samples, or too few")
    return done.number(PER_PAIR)


def heaptrack() -> float:
    done = run("prlimit", f"--as={4 << 30}", "heaptrack", "-o", "heap", PROGRAM, ROUNDS)
    [recording] = Path().glob("heap.*")
    run("heaptrack_print", "--flamegraph-cost-type", "leaked", "--print-flamegraph", "leaks.folded", recording,
        keep_output=False)
    recording.unlink()
    check(folded_totals(Path("leaks.folded"), "replace_block") == done.number(KEPT_BYTES), "heaptrack has other leaks")
    return done.number(PER_PAIR)


def allocations() -> None:
    """The cost of following each malloc and free, from 4,096 call paths 30 frames deep."""
    if not shutil.which("heaptrack"):
        print("allocs: skipped, since heaptrack is not on PATH", flush=True)
        return
    bare, exact, estimated, peer = in_turn(7, lambda: run(PROGRAM, ROUNDS).number(PER_PAIR), leaks, sampled, heaptrack)
    report_ratio("allocs --leaks: added to a malloc and free", exact - bare, peer - bare, "ns", "heaptrack", 1)
    report("allocs --sample 512k: added to a malloc and free", (estimated - bare) / (peer - bare), "x",
           beside=f"dowse {estimated - bare:,.0f} ns, heaptrack {peer - bare:,.0f} ns")
