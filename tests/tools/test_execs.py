"""`dowse execs`."""
import pytest
from support import dowse, needs_bpf
from test_syscalls import DOINGS

pytestmark = needs_bpf


def execs(*flags):
    return [line.split(maxsplit=3) for line in dowse("execs", *flags, "--", DOINGS, "execs").stdout.splitlines()[1:]]


@pytest.mark.guest
def test_each_exec_with_all_its_arguments():
    first, *children = execs()
    assert first[2:] == ["ok", f"{DOINGS}: {DOINGS} execs"]
    assert [row[1:] for row in children] == [
        [first[0], "ok", rf"{DOINGS}: doings exit 0 'a b' '' $'it\'s\n\x1b[2Jé'"],
        [first[0], "ENOENT", r"/no\nwhere: gone -x"],
        [first[0], "ok", f"{DOINGS}: doings exit" + " 0000" * 20000],
    ]


def test_only_failures():
    assert [row[2] for row in execs("--failed")] == ["ENOENT"]


@pytest.mark.parametrize("room, shown", [(15, "true abc de"), (14, "true abc d<cut>"), (11, "true abc <1 more>")])
def test_a_list_that_is_too_long_is_marked(room, shown):
    program = f"syscall::exit_group:entry /pid == $target/ {{ printargv(curpsinfo->pr_argv, {room}); }}"
    assert dowse("-qn", program, "-c", "true abc de").stdout == shown + "\n"
