"""What `dowse async` adds to a poll, and takes from a web service."""
import json
import statistics
import subprocess
import urllib.request
from pathlib import Path
from typing import Any, NamedTuple

from measure import BENCH, DOWSE, PROGRAMS, Command, check, in_turn, report, run

TRACER: Command = [DOWSE, "async", "-x", "oformat=json", "-o", "async.json", "--"]
ROUNDS = 100_000
CONNECTIONS, PACED, UNPACED, SECONDS = 64, 20_000, 1e9, 2


def built(*what: str) -> str:
    return run(BENCH.parent / "tests/async_rust/building.py", *what).output.strip()


def last_report(messages: str) -> Any:
    check(not messages, f"dowse said: {messages}")
    probes = json.loads(Path("async.json").read_text())["dtrace"]["probes"]
    return next(item["async"] for probe in probes for item in probe.get("output", []) if "async" in item)


def report_poll(program: str, executor: str, scene: str, what: str) -> None:
    polls = 2 * ROUNDS + (2 if scene == "yield" else 1)

    def bare() -> float:
        return run(program, executor, scene, ROUNDS).number(r"^ns: (\d+)") / polls

    def traced() -> float:
        done = run(*TRACER, program, executor, scene, ROUNDS)
        result = last_report(done.messages)
        check(sum(task["polls"] for task in result["tasks"] if task["name"] == "polls::player") == polls,
              "dowse has another count of polls")
        check(sum(wait["count"] for wait in result["waits"] if "polls::round" in wait["chain"]) == polls - 2,
              "some waits lack their chain")
        return done.number(r"^ns: (\d+)") / polls

    without, within = in_turn(3, bare, traced)
    report(f"async: added to a poll, {executor}, {what}", (within - without) / 1000, "us", 3,
           f"{without:,.0f} ns untraced, {within:,.0f} traced")


def async_poll() -> None:
    """What `dowse async` adds to a poll, with its wake and its chain of awaits."""
    program = built("polls", "testing")
    for executor in ("tokio", "smol"):
        report_poll(program, executor, "yield", "yielding")
        report_poll(program, executor, "channel", "over a channel")


def cpu_ns(pid: int | str) -> int:
    """Of a process's threads, and of its children's."""
    return sum(int((thread / "schedstat").read_text().split()[0]) +
               sum(map(cpu_ns, (thread / "children").read_text().split()))
               for thread in Path(f"/proc/{pid}/task").iterdir())


class Served(NamedTuple):
    rate: float
    cpu_us: float  # For each request.


def serve(command: Command, rate: float) -> tuple[Served, str]:
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as server:
        assert server.stdout
        url = server.stdout.readline().strip()
        check(url.startswith("http://127.0.0.1:"), "the service did not start")
        try:
            load: Command = [PROGRAMS / "http-load", url.rpartition(":")[2], CONNECTIONS, rate]
            run(*load, 1)  # At its first stacks, dowse reads symbols.
            before = cpu_ns(server.pid)
            answers = run(*load, SECONDS).number(r"(\d+)")
            cpu = cpu_ns(server.pid) - before
        finally:
            urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{url}/quit").close()
        return Served(answers / SECONDS, cpu / answers / 1000), server.communicate()[1]


def serve_traced(service: str, rate: float) -> Served:
    served, messages = serve([*TRACER, service], rate)
    busiest = max(last_report(messages)["tasks"], key=lambda task: int(task["polls"]))
    check(busiest["spawned"] == 2 * CONNECTIONS + 1, "dowse has another count of connections")
    return served


def report_load(what: str, rate: float, most: float | None) -> None:
    service = built("service")
    rounds = [[*serve([service], rate)[0], *serve_traced(service, rate)] for _ in range(5)]
    bare_rate, bare_us, traced_rate, traced_us = [statistics.median(row[i] for row in rounds) for i in range(4)]
    report(f"async: throughput lost {what}", 100 * (1 - traced_rate / bare_rate), "%", most,
           f"{bare_rate:,.0f} a second untraced, {traced_rate:,.0f} traced")
    report(f"async: CPU added to a request {what}", traced_us - bare_us, "us",
           beside=f"{bare_us:.1f} us untraced, {traced_us:.1f} traced")


def async_paced() -> None:
    """What `dowse async` costs an axum service that gets 20,000 requests a second."""
    report_load("at 20,000 a second", PACED, 5)


def async_saturated() -> None:
    """The same, when it gets as many as it can answer."""
    report_load("when saturated", UNPACED, None)
