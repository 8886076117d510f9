"""`dowse opens`."""
import platform

import pytest
from support import dowse, needs_bpf
from test_syscalls import DOINGS, long_path

pytestmark = needs_bpf


def opens(*arguments, **options):
    """Each line's descriptor or error, flags and path."""
    return [tuple(line.split(maxsplit=4)[2:]) for line in dowse("opens", *arguments, **options).stdout.splitlines()[1:]]


@pytest.mark.guest
def test_each_open_from_the_loaders_on(tmp_path):
    rows = opens("--", DOINGS, "opens", cwd=tmp_path)
    expected = [
        ("3", "O_RDONLY|O_CLOEXEC|O_DIRECTORY", f"{tmp_path}/in"),
        ("3", "O_WRONLY|O_CREAT|O_EXCL", rf"{tmp_path}/in/new\n\x1b[2Jé"),
        ("3", "O_RDWR|O_APPEND", "/dev/null"),
        ("EBADF", "O_RDONLY", "<fd 99>/lost"),
        ("ENOENT", "O_RDONLY", long_path("a", 4095)),
        ("ENAMETOOLONG", "O_RDONLY", long_path("b", 4199) + "<cut>"),
        ("EFAULT", "O_RDONLY", "<unreadable>"),
        ("ENOENT", "O_RDONLY|O_NOFOLLOW", f"{tmp_path}/in/jailed"),
    ]
    if platform.machine() == "x86_64":
        expected += [("3", "O_WRONLY|O_CREAT|O_TRUNC", f"{tmp_path}/old"), ("3", "O_RDONLY|O_SYNC", f"{tmp_path}/old")]
    result, _, path = rows[-len(expected) - 1]
    assert rows[-len(expected):] == expected and result == "3" and path.endswith("/libc.so.6")


def test_failures_of_a_child_whose_parent_has_gone():
    rows = opens("--failed", "--", DOINGS, "orphan")
    assert rows[-1] == ("ENOENT", "O_RDONLY", "/orphan") and {row[0] for row in rows} == {"ENOENT"}
