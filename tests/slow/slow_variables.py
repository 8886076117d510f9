"""Dynamic variables at the sizes that users bring, with no option."""
from session.test_variables import check_filling, check_new_threads, step, tally
from support import needs_bpf

pytestmark = needs_bpf


def test_ten_million_blocks_with_their_sizes_and_stacks():
    """Every thousandth is read back."""
    script = ("struct block { long size; _ustack stack; }; struct block blocks[pid_t, long]; this struct block new;" +
              step(0, "this->new.size = arg1; blocks[pid, arg1 * 32 + arg2 * 16] = this->new;") +
              step(0, '@[blocks[pid, arg1 * 16 + arg2 * 16].size == arg1 / 2 ? "kept" : "lost"] = count();',
                   "arg1 % 1000 == 0"))
    assert tally(script, 2, 1, 5000000) == {"kept": 10000}


def test_a_million_string_keys():
    check_filling('a[strjoin("/var/cache/file", lltostr(2 * arg1 + arg2))]', "arg1", 2, 500000)


def test_threads_that_come_and_go():
    check_new_threads(150000)
