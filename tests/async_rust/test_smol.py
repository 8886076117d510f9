"""Tasks from their spawn to their end, on smol, async-std and tokio, against the program's own counts."""
import collections
import functools

from async_rust.building import program
from support import dowse, needs_bpf

pytestmark = needs_bpf

EXECUTORS = ("tokio", "smol", "async-std")
ROUNDS = 300
MERGED = " [or identical code]"
Counts = collections.namedtuple("Counts", "spawned finished cancelled polls")
SCRIPT = r"""
async$target:::spawn { @[arg8 ? "unseen" : "spawned", probefunc] = count(); }
async$target:::complete { @[arg6 ? "cancelled" : "finished", probefunc] = count(); }
async$target:::poll-start { @["polls", probefunc] = count(); }
async$target:::poll-start /arg9 == 1 && (arg3 || !arg4)/ { @["unqueued", probefunc] = count(); }
async$target:::complete /!arg9 && (arg3 || !arg4)/ { @["unqueued", probefunc] = count(); }
async$target:::wake { @[arg3 ? "woken by a task" : "woken", probefunc] = count(); }
END { printa("seen\t%s\t%s\t%@d\n", @); }
"""


class Trace:
    def __init__(self, path, rounds=ROUNDS):
        result = dowse("-qn", SCRIPT, "-c", f"{path} {rounds}")
        self.messages, self.truth, self.seen = result.stderr, {}, collections.defaultdict(collections.Counter)
        for line in result.stdout.splitlines():
            if line.startswith("truth "):
                _, name, *numbers = line.split()
                self.truth[name] = Counts(*map(int, numbers))
            elif line.startswith("seen\t"):
                _, what, name, count = line.split("\t")
                self.seen[what][name] = int(count)

    def counts(self, *names):
        return Counts(*(sum(self.seen[what][name] for name in names) for what in Counts._fields))

    def assert_exact(self, kinds=21, catches_panics=False, racing=()):
        """`racing` are the kinds whose last poll may be counted although a cancel came just before it."""
        twins = [name for name in self.truth if name.endswith("twin")]
        their_names = [name for name in self.seen["spawned"] if "twin" in name]
        assert self.counts(*their_names) == tuple(map(sum, zip([0] * 4, *(self.truth[name] for name in twins))))
        assert len(self.truth) == kinds
        for name, truth in self.truth.items():
            seen = self.counts(name)
            if name.endswith("::panics") and not catches_panics:
                truth = truth._replace(finished=0, cancelled=truth.spawned)
            if name.endswith(racing) and 0 <= seen.polls - truth.polls <= truth.cancelled:
                truth = truth._replace(polls=seen.polls)
            assert name in twins or seen == truth, name
        assert not self.seen["unseen"] and not self.messages


@functools.cache
def traced():
    return Trace(program("lifecycles", *EXECUTORS))


def test_every_spawn_poll_and_end_is_counted():
    traced().assert_exact()


def test_the_executors_own_tasks_have_no_kind():
    assert {name for name in traced().seen["spawned"] if not name.startswith("lifecycles::")} == set()


def test_futures_that_the_compiler_has_merged_are_marked():
    assert [name.endswith("twin" + MERGED) for name in traced().seen["spawned"] if "twin" in name] == [True]
    assert sum(MERGED in name for name in traced().seen["spawned"]) == 1


def test_a_task_is_queued_until_its_first_poll():
    assert [name for name in traced().truth if traced().seen["unqueued"][name]] == []


def test_a_task_that_ends_wakes_the_one_that_awaits_it():
    assert traced().seen["woken by a task"]["lifecycles::on_smol::ask"] > ROUNDS
    assert traced().seen["woken"]["lifecycles::on_smol::ask"] == 0


def test_a_cancel_wakes_a_parked_task_and_a_spawn_wakes_none():
    wakes = traced().seen["woken"] + traced().seen["woken by a task"]
    assert wakes["lifecycles::on_smol::parked"] == ROUNDS
    assert wakes["lifecycles::on_smol::never_polled"] == wakes["lifecycles::on_smol::chore"] == 0
