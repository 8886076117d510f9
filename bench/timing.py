"""The times that `dowse calls --time` and `dowse latency` report, against an untraced program's own clock."""
import statistics
from dataclasses import dataclass

from measure import DOWSE, PROGRAMS, Command, Run, check, report, run

PER_CALL = r"^ns per call: (\S+)"
REPEATS = 5


@dataclass
class Case:
    what: str
    function: str
    argument: int
    calls: int

    def run(self, *tool: str) -> Run:
        tracer: Command = [DOWSE, *tool, "timed_*", "--"] if tool else []
        done = run(*tracer, PROGRAMS / "timed", self.function, self.argument, self.calls)
        check("INCOMPLETE" not in done.output and not done.messages, "dowse lost calls")
        return done


CASES = [Case("an empty function, stepped", "empty", 0, 1000), Case("a function of one step", "work", 1, 4000),
         Case("a function of 2,000 steps", "work", 2000, 2000), Case("one of 100,000 steps", "work", 100000, 60),
         Case("a caller of 5,000 of one step", "caller", 5000, 1)]


def by_latency(case: Case) -> list[float]:
    """The median of a call, the noise that the report admits to, and the time of a traced call."""
    done, name = case.run("latency"), f"`timed_{case.function}: "
    check(done.number(name + r"count (\d+)") == done.number(r"^calls: (\d+)"), "latency has another count")
    return [done.number(name + r"count .*\np50 (\d+)"), done.number(name + r".* Noise: about (\S+)"),
            done.number(PER_CALL)]


def by_calls(case: Case) -> list[float]:
    """The same, but for the mean of a call."""
    done, name = case.run("calls", "--time"), rf"  \S+`timed_{case.function}$"
    count = done.number(r"^calls: (\d+)")
    check(done.number(r"(\d+)" + name) == count, "calls has another count")
    within = case.argument if case.function == "caller" else 0
    return [1000 * done.number(r"(\d+) +\d+" + name) / count, done.number(r"Noise: about (\S+)") * (1 + within),
            done.number(PER_CALL)]


def reported_times() -> None:
    """How far the reported time of a call is from the true one, and what timing adds to it."""
    for case in CASES:
        rounds = [[case.run().number(PER_CALL), *by_latency(case), *by_calls(case)] for _ in range(REPEATS)]
        true, *figures = [statistics.median(row[i] for row in rounds) for i in range(len(rounds[0]))]
        for tool, (reported, noise, traced) in {"latency": figures[:3], "calls --time": figures[3:]}.items():
            report(f"{tool}: error for {case.what}", abs(reported - true) / 1000, "us",
                   beside=f"true {true:,.0f} ns, reported {reported:,.0f}, noise {noise:,.0f}, traced {traced:,.0f}")
