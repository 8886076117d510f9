"""quantize() at the edges of all its buckets."""
import re
from collections import Counter

from support import dowse, needs_bpf

pytestmark = needs_bpf


def test_a_value_is_counted_under_the_power_of_two_at_or_below_its_magnitude():
    magnitudes = [*range(1, 20), *(edge for bit in range(63) for edge in (1 << bit, (2 << bit) - 1))]
    values = [0, *magnitudes, *(-magnitude for magnitude in magnitudes)]
    updates = "".join(f"@ = quantize({value}LL);" for value in values)
    done = dowse("-qn", f"BEGIN {{ {updates} exit(0); }}")
    counted = {int(bucket): int(count) for bucket, count in re.findall(r"(-?\d+) \|[@ ]* (\d+)", done.stdout)}
    assert counted == Counter(value and value // abs(value) << abs(value).bit_length() - 1 for value in values)
