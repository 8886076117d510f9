"""What probes on a system call cost, against bpftrace."""
import re
from collections.abc import Callable

from measure import DOWSE, PROGRAMS, Run, check, report_ratio, run

WRITER = PROGRAMS / "writer"
TURNS = 21
ROUNDS = 50
# One more write prints the time.
CALLS = ROUNDS * 1000 + 1
PER_CALL = r"ns per call: (\S+)"


def compare(what: str, most: float, own: Callable[[], Run], peer: Callable[[], Run]) -> None:
    """Reports the turn whose ratio is the median.

    A shared core runs at one of two speeds. The median of each contender's own runs could set one's slow spell against
    the other's fast one, while the runs of one turn mostly have the same.
    """
    def turn() -> tuple[float, float]:
        # A tracer's start is longer than its run, so the bare run comes between the two.
        peer_time, bare, own_time = (done.number(PER_CALL) for done in (peer(), run(WRITER, ROUNDS), own()))
        return own_time - bare, max(peer_time - bare, 1)

    turns = sorted((turn() for _ in range(TURNS)), key=lambda added: added[0] / added[1])
    report_ratio(what, *turns[TURNS // 2], "ns", "bpftrace", most)


def under_dowse(script: str, counted: str) -> Run:
    """The pattern's group is a count, and all its matches must add up to the calls."""
    done = run(DOWSE, "-qn", script, "-c", f"{WRITER} {ROUNDS}")
    check(sum(map(int, re.findall(counted, done.output))) == CALLS and not done.messages, "dowse miscounted")
    return done


def under_bpftrace(script: str, counted: str) -> Run:
    done = run("bpftrace", "-e", script, "-c", f"{WRITER} {ROUNDS}")
    check(sum(map(int, re.findall(counted, done.output))) == CALLS, "bpftrace miscounted")
    return done


def count() -> None:
    """The cost of a count by process name."""
    own = "syscall::write:entry /pid == $target/ { @[execname] = count(); }"
    peer = "tracepoint:syscalls:sys_enter_write /pid == cpid/ { @[comm] = count(); }"
    compare("@[execname] = count(): added to write(2)", 0.4,
            lambda: under_dowse(own, r"writer +(\d+)"), lambda: under_bpftrace(peer, r"@\[writer\]: (\d+)"))


def timing() -> None:
    """The cost of timing a system call."""
    own = """syscall::write:entry /pid == $target/ { self->t = timestamp; }
             syscall::write:return /self->t/ { @ = quantize(timestamp - self->t); self->t = 0; }"""
    peer = """tracepoint:syscalls:sys_enter_write /pid == cpid/ { @t[tid] = nsecs; }
              tracepoint:syscalls:sys_exit_write /@t[tid]/ { @ = hist(nsecs - @t[tid]); delete(@t[tid]); }"""
    compare("self->t and quantize(): added to write(2)", 0.5,
            lambda: under_dowse(own, r"\|[@ ]+ (\d+)"), lambda: under_bpftrace(peer, r"\) +(\d+) \|"))
