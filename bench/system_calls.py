"""What probes on a system call cost, against bpftrace."""
from measure import DOWSE, PROGRAMS, check, in_turn, report_ratio, run

ROUNDS = 300
CALLS = ROUNDS * 1000
PER_CALL = r"ns per call: (\S+)"


def added_to_write(what: str, own_key: str, peer_key: str, most: float, own_result: str, peer_result: str) -> None:
    """The results are patterns whose group is the number of calls counted. One more write prints the time."""
    writer, peer_writer = PROGRAMS / "writer", PROGRAMS / "writer-with-frame-pointers"

    def own() -> float:
        done = run(DOWSE, "-qn", f"syscall::write:entry /pid == $target/ {{ @[{own_key}] = count(); }}",
                   "-c", f"{writer} {ROUNDS}")
        check(done.number(own_result) in (CALLS, CALLS + 1) and not done.messages, "dowse lost calls or frames")
        return done.number(PER_CALL)

    def peer() -> float:
        script = f"tracepoint:syscalls:sys_enter_write /pid == cpid/ {{ @[{peer_key}] = count(); }}"
        done = run("bpftrace", "-e", script, "-c", f"{peer_writer} {ROUNDS}")
        check(done.number(peer_result) in (CALLS, CALLS + 1), "bpftrace lost calls")
        return done.number(PER_CALL)

    # A shared core runs at one of two speeds, and medians could set one contender's slow spell against another's fast.
    bare, own_time, peer_time = in_turn(15, lambda: run(writer, ROUNDS).number(PER_CALL), own, peer, choose=min)
    report_ratio(what, own_time - bare, peer_time - bare, "ns", "bpftrace", most)


def count() -> None:
    """The cost of a count by process name."""
    added_to_write("@[execname] = count(): added to write(2)", "execname", "comm", 0.5, r"writer +(\d+)", r"\]: (\d+)")
