"""A million keys, with the default sizes."""
import pytest
from session.test_many_keys import WORKLOAD, WRITE, rows_after_a_flood
from support import dowse, needs_bpf

pytestmark = needs_bpf
MILLION = 1_000_000


@pytest.mark.parametrize("key, stopped", [("arg2", False), ("arg2", True),
                                          ('strjoin("/the/path/of/the/file/whose/number/is/", lltostr(arg2))', True)],
                         ids=["integers", "integers-stopped", "strings-stopped"])
def test_a_million_keys_are_kept(key, stopped):
    rows = rows_after_a_flood(f"{WRITE} {{ @[{key}] = count(); }}", MILLION, stopped)
    assert sorted(int(key.rpartition("/")[2]) for key, _ in rows) == list(range(1, MILLION + 1))
    assert {count for _, count in rows} == {"4"}


def test_a_million_stacks_are_kept():
    done = dowse("-qn", WRITE + '{ @[ustack()] = count(); } END { printa("%@d\\n", @); }',
                 "-c", f"{WORKLOAD} stacks {MILLION}")
    assert done.stderr == ""
    assert done.stdout.split() == ["2"] * MILLION
