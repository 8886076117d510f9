"""dowse flame against perf and inferno."""
import shutil
from pathlib import Path

from measure import BENCH, DOWSE, check, in_turn, report_ratio, run


def flame() -> None:
    """The time added to a Rust program of 0.3 s, with the graph written."""
    run("rustc", "-O", "-g", "-o", "words", BENCH / "words.rs")
    rounds = round(20 * 0.3 / in_turn(3, lambda: run("./words", 20).seconds)[0])
    program = ("./words", str(rounds))

    def own() -> float:
        done = run(DOWSE, "flame", "-o", "own.svg", "--", *program)
        rate = done.number(r"([\d,]+) samples") / done.number(r"over (\S+) s")
        check(rate > 700 and done.number(r"(\d+) lost") == 0 and done.number(r"(\d+) cut") <= 1, done.messages)
        check("words::most_common" in Path("own.svg").read_text(), "the graph lacks the hot function")
        return done.seconds

    def peer() -> float:
        if shutil.which("flamegraph"):
            return run("flamegraph", "-o", "peer.svg", "--", *program).seconds
        recorded = run("perf", "record", "-F", 997, "--call-graph", "dwarf,64000", "-o", "perf.data", *program)
        scripted = run("perf", "script", "-i", "perf.data")
        check("most_common" in scripted.output, "perf lacks the hot function")
        return recorded.seconds + scripted.seconds

    bare, own_time, peer_time = in_turn(9, lambda: run(*program).seconds, own, peer)
    report_ratio("dowse flame: added to a 0.3 s Rust program", (own_time - bare) * 1e3, (peer_time - bare) * 1e3, "ms",
                 "flamegraph-rs" if shutil.which("flamegraph") else "perf record and perf script", 0.1)
