"""What a static probe costs when it fires, against bpftrace."""
import shutil

from measure import DOWSE, PROGRAMS, check, in_turn, report, run

ROUNDS = 300
FIRINGS = ROUNDS * 1000
PER_CALL = r"ns per call: (\S+)"


def firing() -> None:
    """The cost of a count at a probe of <dowse/probe.h>."""
    what = "A count at a static probe: added to each firing"
    if not shutil.which("bpftrace"):
        print(f"{what}: skipped, as bpftrace is not on PATH", flush=True)
        return
    # A copy, since bpftrace's probes are in every process that runs the file.
    program = shutil.copy(PROGRAMS / "firing", "./firing")

    def own() -> float:
        done = run(DOWSE, "-qn", 'bench$target:::request { @ = count(); } END { printa("@: %@d\\n", @); }',
                   "-c", f"{program} {ROUNDS}")
        check(done.number(r"^@: (\d+)") == FIRINGS and not done.messages, "dowse lost firings")
        return done.number(PER_CALL)

    def peer() -> float:
        done = run("bpftrace", "-e", f"usdt:{program}:bench:request {{ @ = count(); }}", "-c", f"{program} {ROUNDS}")
        check(done.number(r"^@: (\d+)") == FIRINGS, "bpftrace lost firings")
        return done.number(PER_CALL)

    bare, own_time, peer_time = in_turn(9, lambda: run(program, ROUNDS).number(PER_CALL), own, peer)
    own_cost, peer_cost = own_time - bare, peer_time - bare
    report(what, own_cost / peer_cost, "x", beside=f"dowse {own_cost:,.0f} ns, bpftrace {peer_cost:,.0f} ns")
