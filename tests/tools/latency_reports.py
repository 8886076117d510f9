"""Reads what `dowse latency` prints."""
import re
from dataclasses import dataclass


@dataclass
class Call:
    ns: int
    is_in_progress: bool
    title: str
    time: str
    thread: str
    pid: int
    tid: int
    text: str

    @property
    def split(self):
        """Running, runnable and blocked, which must be the whole call."""
        parts = re.search(r"running (\S+) ns, runnable (\S+) ns, blocked (\S+) ns", self.text).groups()
        assert sum(map(number, parts)) == self.ns
        return tuple(map(number, parts))

    def functions(self, heading):
        """Those of the stack that follows `heading`, from the leaf."""
        frames = re.search(rf"{heading} in\n((?:        .*\n)+)", self.text)[1]
        return re.findall(r"`(.*?)(?:\+0x\w+)?\n", frames)


def number(text):
    return int(text.replace(",", ""))


def calls(text):
    blocks = re.findall(r"(?m)^([\d,]+) ns( so far)? *(.*)\n    from (\S+) in (.*) (\d+)/(\d+)\n((?:    .*\n)*)", text)
    return [Call(number(ns), bool(so_far), title, time, thread, int(pid), int(tid), rest)
            for ns, so_far, title, time, thread, pid, tid, rest in blocks]


def summary(text):
    """The figures by name, once the histogram has been found to hold every call."""
    lines = re.search(r"count \d+, min \d+ ns, mean \d+ ns, max \d+ ns\np50 .*", text)[0]
    figures = {name: int(value) for name, value in re.findall(r"([a-z][\w.]*) (\d+)", lines)}
    assert sum(map(int, re.findall(r"\|[@ ]+ (\d+)", text))) == figures["count"]
    return figures


def total(text, words):
    """The count on the line that has those words, or 0."""
    line = re.search(rf"(?m)^(?:Calls|Pairs) .*{words}.*: (\d+)$", text)
    return int(line[1]) if line else 0


def left_out(text, function=""):
    """The probes' cost for each call of the function, or for each pair."""
    return number(re.search(rf"{function}:? ([\d,]+) ns a (?:call|pair)", text)[1])


def folded(path):
    lines = path.read_text().splitlines()
    return {stack: int(weight) for stack, weight in (line.rsplit(" ", 1) for line in lines)}


def weight(profile, *frames):
    return sum(ns for stack, ns in profile.items() if set(frames) <= set(stack.split(";")))
