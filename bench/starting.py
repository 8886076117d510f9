"""How soon dowse starts, against bpftrace."""
from measure import DOWSE, check, in_turn, report, report_ratio, run


def start() -> None:
    """Start to exit of an empty script."""
    own = (DOWSE, "-qn", 'BEGIN { printf("ran"); exit(0); }')
    peer = ("bpftrace", "-e", 'BEGIN { printf("ran"); exit(); }')
    check("ran" in run(*own).output and "ran" in run(*peer).output, "BEGIN did not run")
    own_time, peer_time = in_turn(15, lambda: run(*own).seconds, lambda: run(*peer).seconds)
    report_ratio("BEGIN { exit(0); }: time", own_time * 1e3, peer_time * 1e3, "ms", "bpftrace", 0.1)
    report("BEGIN { exit(0); }: memory", run(*own).megabytes, "MB", 15, f"bpftrace {run(*peer).megabytes:.0f} MB")
