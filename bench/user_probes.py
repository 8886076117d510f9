"""What probes on a program's functions cost, against bpftrace."""
import re
from pathlib import Path

from measure import BENCH, DOWSE, Run, check, in_turn, report_ratio, run

ROUNDS = 21
CALLS = ROUNDS * 500
PER_CALL = r"ns per call of each: (\S+)"
COMPILERS = {"gcc": ("-O2", BENCH / "functions.c"), "clang": ("-O2", BENCH / "functions.c"),
             "rustc": ("-O", BENCH / "functions.rs")}


def build(compiler: str) -> Path:
    program = Path(f"functions-{compiler}").resolve()
    run(compiler, *COMPILERS[compiler], "-o", program)
    return program


def added(program: Path, own_script: str, peer_script: str, probes: int) -> tuple[float, float]:
    """For each probed function. Both scripts end with a line for each: `counted`, then its calls."""
    def checked(done: Run, name: str) -> float:
        counted = re.findall(r"counted\S* +(\d+)", done.output)
        check(counted == [str(CALLS)] * probes, f"{name} counted {counted}, not {probes} times {CALLS}")
        return done.number(PER_CALL)

    command = f"{program} {ROUNDS}"
    bare, own, peer = in_turn(5, lambda: run(program, ROUNDS).number(PER_CALL),
                              lambda: checked(run(DOWSE, "-qn", own_script, "-c", command), "dowse"),
                              lambda: checked(run("bpftrace", "-e", peer_script, "-c", command), "bpftrace"))
    return (own - bare) / probes, (peer - bare) / probes


def entry() -> None:
    """The cost of a count at the entry of four functions that have a branch, a call, a push or a jump early on."""
    names = [f"starts_with_{what}" for what in ("branch", "call", "push", "jump")]
    own = "".join(f'pid$target:a.out:{name}:entry {{ @{name}["counted"] = count(); }}' for name in names)
    for compiler in COMPILERS:
        program = build(compiler)
        peer = "".join(f"uprobe:{program}:{name} {{ @counted_{name} = count(); }}" for name in names)
        report_ratio(f"A count at a function's entry, built by {compiler}", *added(program, own, peer, len(names)),
                     "ns", "bpftrace", 0.25)


def entry_and_return() -> None:
    """The cost of timing a function. bpftrace changes the return address, and is quick if the entry is a push."""
    program = build("clang")
    shapes = {"starts_with_push": "a push and a late branch", "starts_with_call": "a push and a late call",
              "has_no_jump": "no push or jump"}
    for name, shape in shapes.items():
        own = (f"pid$target:a.out:{name}:entry {{ self->t = timestamp; }} pid$target:a.out:{name}:return /self->t/"
               '{ @ns = quantize(timestamp - self->t); @["counted"] = count(); self->t = 0; }')
        peer = (f"uprobe:{program}:{name} {{ @t[tid] = nsecs; }} uretprobe:{program}:{name} /@t[tid]/"
                "{ @ns = hist(nsecs - @t[tid]); @counted = count(); delete(@t[tid]); }")
        report_ratio(f"Timing a function with {shape}", *added(program, own, peer, 1), "ns", "bpftrace", None)
