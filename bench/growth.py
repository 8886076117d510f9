"""Time and memory at ten times the size of a job. Neither may grow more than tenfold."""
import time
from collections.abc import Callable
from pathlib import Path

import perf_text
from measure import DOWSE, PROGRAMS, Run, check, in_turn, report, run


def samples(size: int) -> Run:
    done = run(DOWSE, "-qn", "syscall::write:entry /pid == $target/ { @[ustack()] = count(); }",
               "-c", f"{PROGRAMS / 'writer'} {100 * size}")
    check(f" {100_000 * size}\n" in done.output, "events were lost")
    return done


def distinct_stacks(size: int) -> Run:
    text = Path(f"perf-{size}.txt")
    if not text.exists():
        perf_text.write(text, 10 * size)
    return run(DOWSE, "convert", text, "-o", "stacks.html")


def probes(size: int) -> Run:
    count = 1000 * size
    program = Path(f"functions-{size}").resolve()
    if not program.exists():
        functions = "".join(f"void f{i}(void) {{}}\n" for i in range(count))
        Path("functions.c").write_text(f"{functions}int main(void) {{ {''.join(f'f{i}();' for i in range(count))} }}")
        run("cc", "-o", program, "functions.c")
    done = run(DOWSE, "-qn", "pid$target:a.out:f[0-9]*:entry { @ = count(); }", "-c", program)
    check(done.number(r"(\d+)") == count, "calls were lost")
    return done


def processes(size: int) -> Run:
    count = 200 * size
    done = run(DOWSE, "-qn", "syscall::exit_group:entry /progenyof($target)/ { @[ustack()] = count(); }",
               "-c", f"sh -c 'i=0; while [ $i -lt {count} ]; do /bin/true; i=$((i + 1)); done'")
    check(f" {count}\n" in done.output, "stacks were lost or cut")
    return done


def script_length(size: int) -> Run:
    count = 500 * size
    clauses = "".join(f'BEGIN /n == {i}/ {{ n++; @["clauses"] = count(); }}\n' for i in range(count))
    Path("long.d").write_text(f"int n; {clauses} BEGIN {{ exit(0); }}")
    done = run(DOWSE, "-qs", "long.d")
    check(done.number(r"(\d+)") == count, "clauses did not run")
    return done


def mean_seconds(job: Callable[[int], Run], size: int, runs: int) -> float:
    total = 0.0
    for _ in range(runs):
        time.sleep(0.1)  # The kernel is still removing the last run's probes.
        total += job(size).seconds
    return total / runs


def growth() -> None:
    """Each kind of size, times ten."""
    jobs: list[Callable[[int], Run]] = [samples, distinct_stacks, probes, processes, script_length]
    for job in jobs:
        memory = job(1).megabytes, job(10).megabytes
        # Ten short runs meet as many of the machine's slow spells as a long one does.
        small, large = in_turn(5, lambda: mean_seconds(job, 1, 10), lambda: mean_seconds(job, 10, 1))
        name = job.__name__.replace("_", " ")
        report(f"Ten times the {name}: time", large / small, "x", 10, f"{small:.2f} s, then {large:.2f} s")
        report(f"Ten times the {name}: memory", memory[1] / memory[0], "x", 10,
               f"{memory[0]:.0f} MB, then {memory[1]:.0f} MB")
