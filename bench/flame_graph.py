"""dowse flame against perf and inferno."""
import re
import shutil
from pathlib import Path

from measure import BENCH, DOWSE, Run, check, in_turn, report_ratio, run

WHAT = "dowse flame: added to a 0.3 s Rust program"
PEERS = "perf", "inferno-collapse-perf", "inferno-flamegraph"
DRAW = "set -o pipefail; perf script -i perf.data | inferno-collapse-perf | inferno-flamegraph >peer.svg"


def check_graph(path: Path) -> None:
    """Each of the program's two steps has a good part of the width, under main. The next run must draw it again."""
    shares = re.findall(r"<title>(.*?) \([^()]*?([\d.]+)%\)</title>", path.read_text())
    for function, least in ("words::main", 90), ("words::most_common", 30), ("words::make_words", 5):
        share = sum(float(percent) for name, percent in shares if name == function)
        check(share >= least, f"{function} has {share}% of {path}")
    path.unlink()


def overhead(done: Run) -> float:
    """The program's own time drifts by more than dowse adds, so each run is charged what exceeds its own CPU time."""
    return done.seconds - done.number(r"words used (\d+) us") / 1e6


def flame() -> None:
    """The time added to a Rust program of 0.3 s, with the graph written."""
    if missing := [peer for peer in PEERS if not shutil.which(peer)]:
        print(f"{WHAT}: skipped, as PATH has no {' or '.join(missing)}", flush=True)
        return
    run("rustc", "-O", "-g", "-o", "words", BENCH / "words.rs")
    rounds = round(20 * 0.3 / in_turn(3, lambda: run("./words", 20).seconds)[0])
    program = ("./words", str(rounds))
    answer = run(*program).output

    def own() -> float:
        done = run(DOWSE, "flame", "-v", "-o", "own.svg", "--", *program)
        check(done.output == answer, f"under dowse, the program printed {done.output}")
        check(done.number(r"(\d+)% sampled") >= 95 and done.number(r"(\d+) lost") == 0 and
              done.number(r"(\d+) cut") == 0, done.messages)
        check_graph(Path("own.svg"))
        # The kernel charges each sample to the program. Only dowse gets that added back.
        return overhead(done) + done.number(r"samples cost (\S+) ms") / 1e3

    def peer() -> float:
        recorded = run("perf", "record", "-F", 997, "--call-graph", "dwarf,64000", "-o", "perf.data", *program)
        check(recorded.output == answer, f"under perf, the program printed {recorded.output}")
        drawn = run("bash", "-c", DRAW)
        check_graph(Path("peer.svg"))
        return overhead(recorded) + drawn.seconds

    bare, own_time, peer_time = in_turn(11, lambda: overhead(run(*program)), own, peer)
    report_ratio(WHAT, (own_time - bare) * 1e3, (peer_time - bare) * 1e3, "ms", "perf and inferno", 0.05)
