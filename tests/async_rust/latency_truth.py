"""Runs `dowse latency` on programs/src/bin/timed.rs, and compares its report with what that measured itself."""
import re
from dataclasses import dataclass

from support import dowse
from tools.latency_reports import number, summary, total

MS = 1000000
PARTS = ("waiting", "queued", "running", "runnable", "blocked")
BLOCKS = {"{block#0}": "first_block", "{block#2}": "second_block", "{block#2}::{block#0}": "inner_block",
          "{block#3}::{block#0}": "closure"}


@dataclass
class Call:
    ns: int
    is_in_progress: bool
    function: str
    place: str
    text: str

    @property
    def split(self):
        """It must be the whole call."""
        parts = {part: number(re.search(rf"{part} ([\d,]+) ns", self.text)[1]) for part in PARTS}
        assert sum(parts.values()) == self.ns
        return parts

    def frames(self, heading):
        """From the leaf."""
        return [line.strip() for line in re.search(rf"{heading} in\n((?:        .*\n)+)", self.text)[1].splitlines()]


class Report:
    def __init__(self, program, pattern, *options, scene="scenes"):
        done = dowse("latency", *options, pattern, "--", program, scene)
        self.text = done.stdout
        assert "INCOMPLETE" not in self.text, done.stderr
        truths = re.findall(r"(?m)^truth (\w+) (\d+) (.*)", self.text)
        self.started = {name: int(count) for name, count, _ in truths}
        self.truths = {name: sorted(map(int, times.split())) for name, _, times in truths}
        blocks = re.findall(r"(?m)^([\d,]+) ns( so far)?  (.*)\n    from \S+ in (.*)\n((?:    .*\n)*)", self.text)
        self.calls = [Call(number(ns), bool(so_far), *rest) for ns, so_far, *rest in blocks]

    def summary(self, name):
        return summary(re.search(rf"(?s)::{re.escape(name)}: (count .*?\n\n.*?)\n\n", self.text + "\n")[1])

    def check_blocks(self):
        for name, truth in BLOCKS.items():
            self.check(f"with_blocks::{name}", truth)

    def total(self, words):
        return total(self.text, words)

    def is_near(self, name, ns, truth, calls=1):
        """The program's clock also has the probes in it, and any wait for a CPU inside one. `calls` may share that."""
        left_out = re.search(rf"::{re.escape(name)}: ([\d,]+) ns a call", self.text)
        most_left_out = number(left_out[1]) * calls if left_out else 0
        return 0.95 * truth - most_left_out <= ns <= 1.05 * truth

    def check(self, name, truth=None):
        """A call of microseconds is only counted: the program's clock leaves out too much of it."""
        figures, truths = self.summary(name), self.truths[truth or name]
        assert figures["count"] == len(truths), name
        if truths[0] > MS:
            assert self.is_near(name, figures["mean"], sum(truths) / len(truths)), (name, figures, truths)
