"""The search for tasks that are older than the trace, at scale and with the newest executors."""
import json
import re

import pytest

from async_rust.building import NEWEST
from async_rust.test_parked import Subject, check_ends, check_parked, counts
from support import needs_bpf

pytestmark = needs_bpf


@pytest.mark.parametrize("executor", ["multi", "current", "smol"])
def test_100000_parked_tasks(executor):
    with Subject(executor, "system", 100000) as subject:
        check_parked(subject, subject.trace()[0])


@pytest.mark.parametrize("executor", ["multi", "smol"])
def test_the_newest_executors(executor):
    with Subject(executor, "reviving", 1000, release=NEWEST) as subject:
        subject.tell("stick", "churn")
        report, _ = subject.trace()
        check_parked(subject, report)
        assert counts(report, "stuck") == [0, 1, 0, 0, 1]


def test_older_tasks_of_smol_end_once():
    with Subject("smol", "system", 20000) as subject:
        check_ends(subject)


def test_untouched_memory_stays_so():
    with Subject("multi", "system", 100) as subject:
        subject.tell("reserve 2000")
        tables_kb = subject.status("VmPTE")
        report, done = subject.trace()
        check_parked(subject, report)
        # Reading it all would take 4,000 KB of page tables.
        assert subject.status("VmPTE") < tables_kb + 400 and "no time" not in done.stderr


def test_a_vast_heap_is_searched_in_part():
    with Subject("multi", "system", 1000) as subject:
        subject.tell(*["zeros 2000"] * 8)
        report, done = subject.trace()
        check_parked(subject, report)
        read, left = map(int, re.search(r"read (\d+) MB of .* no time for another (\d+) MB", done.stderr).groups())
        assert 16000 <= read + left <= subject.status("VmData") // 1024 + 16
        assert "INCOMPLETE" in [probe["name"] for probe in json.loads(done.stdout)["dtrace"]["probes"]]
