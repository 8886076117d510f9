"""Running a command and measuring it, and reporting a figure beside its target."""
import os
import re
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

BENCH = Path(__file__).resolve().parent
BUILD = Path(os.environ.get("DOWSE_BUILD", BENCH.parent / "build")).resolve()
DOWSE = BUILD / "dowse"
PROGRAMS = BUILD / "bench"

Command = Sequence[str | int | float | Path]


class WrongResult(Exception):
    """A benchmark whose answer is wrong has no speed."""


def check(holds: bool, what: str) -> None:
    if not holds:
        raise WrongResult(what)


@dataclass
class Run:
    seconds: float
    megabytes: float
    output: str
    messages: str

    def number(self, pattern: str) -> float:
        """The first group of the pattern's first match."""
        found = re.search(pattern, self.output + self.messages, re.MULTILINE)
        if not found:
            raise WrongResult(f"no match for {pattern} in:\n{self.output[-500:]}{self.messages[-500:]}")
        return float(found[1].replace(",", ""))


def run(*command: str | int | float | Path, keep_output: bool = True) -> Run:
    """Memory is the peak of the command or of any child. GNU time starts it, since a fork would inherit Python's."""
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as messages, \
            tempfile.NamedTemporaryFile("r") as memory:
        start = time.perf_counter()
        status = subprocess.call(["/usr/bin/time", "-f", "%M", "-o", memory.name, *map(str, command)], stderr=messages,
                                 stdin=subprocess.DEVNULL, stdout=output if keep_output else subprocess.DEVNULL)
        seconds = time.perf_counter() - start
        output.seek(0)
        messages.seek(0)
        texts = [stream.read().decode(errors="replace") for stream in (output, messages)]
        check(status == 0, f"{command[0]} exited with {status}:\n{texts[1][-1000:]}")
        return Run(seconds, int(memory.read()) / 1024, *texts)


def in_turn(repeats: int, *contenders: Callable[[], float],
            choose: Callable[[Sequence[float]], float] = statistics.median) -> list[float]:
    """The median of each, by default. They alternate, so that a change in the machine's speed falls on all alike."""
    rounds = [[contender() for contender in contenders] for _ in range(repeats)]
    return [choose(results) for results in zip(*rounds)]


def report(what: str, figure: float, unit: str, most: float | None = None, beside: str = "") -> None:
    verdict = "" if most is None else f"{'met' if figure <= most else 'MISSED'}: at most {most:g}"
    print(f"{what:<52} {figure:>9.3g} {unit:<4} {verdict:<22} {beside}".rstrip(), flush=True)


def report_ratio(what: str, own: float, peer: float, unit: str, peer_name: str, most: float | None) -> None:
    report(what, own / peer, "x", most, f"dowse {own:,.0f} {unit}, {peer_name} {peer:,.0f} {unit}")


def folded_totals(path: Path, containing: str = "") -> int:
    with open(path, errors="replace") as lines:
        return sum(int(line.rpartition(" ")[2]) for line in lines if containing in line)
