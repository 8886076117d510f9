"""A wait covers its whole length, in the viewer's time strip and flame chart and in pprof's duration."""
import json
import re
from collections import Counter

import pytest
from support import dowse, needs_bpf, run


@needs_bpf
@pytest.mark.parametrize("options", [[], ["--no-threads", "--fold-recursion"]], ids=["plain", "transformed"])
def test_every_slice_of_a_sleep_weighs_its_length(tmp_path, options):
    dowse("flame", "--wall", "--flamechart", "--focus=nanosleep", *options, "-oa.html", "-oa.pb.gz", "sleep", "1",
          cwd=tmp_path)
    data = json.loads((tmp_path / "a.html").read_text().split('id="profile">')[1].split("</script>")[0])
    for triples in (data["cells"], data["runs"]):
        slices = Counter()
        for number, weight in zip(triples[::3], triples[2::3]):
            slices[number] += weight
        whole = [number for number, weight in slices.items() if weight == pytest.approx(data["sliceNs"], rel=0.02)]
        assert len(whole) * data["sliceNs"] >= 0.9 * slices.total() >= 0.8e9
    top = run("go", "tool", "pprof", "-top", tmp_path / "a.pb.gz", status=0, timeout=600).stdout
    assert float(re.search(r"Duration: .* \( *([\d.]+)%\)", top)[1]) <= 102
