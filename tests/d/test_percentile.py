"""percentile() against the sorted values themselves."""
import json
import math
import random
from fractions import Fraction

import pytest
from support import dowse, needs_bpf

RANKS = ["0", "1", "50", "90", "99.9", "99.999999", "100"]


def samples():
    chance = random.Random(1)
    yield from ([value] for value in (-1 << 63, (1 << 63) - 1, 0))
    yield list(range(-256, 256, 7))
    for bits in range(9, 64, 6):
        yield [chance.getrandbits(bits) for _ in range(25)]
        yield [(1 << bits) - 1, 1 << bits - 1, (1 << bits - 1) - 1, (1 << bits - 1) + (1 << bits - 8), -1 << bits]
        yield [-(1 << bits - 1) - chance.getrandbits(bits - 5) for _ in range(25)]


@needs_bpf
def test_a_percentile_is_a_value_that_was_seen_and_is_close_above_the_true_one(tmp_path):
    groups = list(samples())
    (tmp_path / "ranks.d").write_text("".join(
        "BEGIN {" + "".join(f'@p{i}[{key}] = percentile((int64_t){value % 2**64}ULL, "{rank}");'
                            for value in values for i, rank in enumerate(RANKS)) + "}\n"
        for key, values in enumerate(groups)) + "BEGIN { exit(0); }")
    probes = json.loads(dowse("-q", "-x", "oformat=json", "-s", tmp_path / "ranks.d").stdout)["dtrace"]["probes"]
    columns = [probe["output"][0]["aggregation-data"] for probe in probes if probe["name"] == "EXIT"]
    assert [len(rows) for rows in columns] == [len(groups)] * len(RANKS)
    for rank, rows in zip(RANKS, columns):
        for row in rows:
            values = sorted(groups[row["keys"][0]])
            true = values[max(math.ceil(Fraction(rank) * len(values) / 100), 1) - 1]
            assert row["percentile"] in values
            assert 0 <= row["percentile"] - true <= (0 if abs(true) < 256 else abs(true) // 128), (rank, values)


@pytest.mark.parametrize("rank", ["101", "-1", "pid", '"100.1"', '""', '"9."', '".9"', '"p99"', '"1.0000001"',
                                  "execname"])
def test_a_bad_rank_is_refused(rank):
    assert "a constant from 0 to 100" in dowse("-en", f"BEGIN {{ @ = percentile(1, {rank}); }}", status=1).stderr
