"""A result that losses have touched says so itself."""
import gzip
import json

from support import FIXTURES, dowse, needs_bpf

pytestmark = needs_bpf

SUBJECT = FIXTURES / "tool-subject"
MARK = "INCOMPLETE, so the numbers may be wrong: "
# A key with a string does not fit in this aggsize, and one with a stack does.
TWO_DROPS_AND_A_FAULT = ["-q", "-x", "aggsize=128", "-n", """
    BEGIN { @kept[stack()] = sum(5); @long[execname] = count(); @long[execname] = count(); }
    BEGIN { trace(*(int *)0); }
    BEGIN { exit(0); }"""]
LOSSES = "2 aggregation drops, 1 script fault"


def count_calls(*options):
    return dowse("calls", *options, "work_all", "--", SUBJECT, "calls").stdout


def test_a_report_is_marked_before_its_totals(tmp_path):
    assert "INCOMPLETE" not in count_calls()
    count_calls("-x", "aggsize=128", "-o", tmp_path / "report")
    first, *rest = (tmp_path / "report").read_text().splitlines()
    assert first == MARK + "1 aggregation drop"
    assert "".join(rest).split() == ["CALLS", "FUNCTION"]

    first = json.loads(count_calls("-x", "aggsize=128", "-x", "oformat=json"))["dtrace"]["probes"]
    first = [record for record in first if record["name"] != "DROP"][0]
    assert (first["name"], first["msg"]) == ("INCOMPLETE", "1 aggregation drop")


def test_a_tool_names_the_remedy_for_its_drops():
    assert "raise aggsize" in dowse("calls", "-x", "aggsize=128", "work_all", "--", SUBJECT, "calls").stderr


def test_plain_d_prints_no_mark_and_can_ask():
    done = dowse(*TWO_DROPS_AND_A_FAULT, "-n", 'END { printf("%d", lost()); trunc(@kept); }')
    assert done.stdout.strip() == "3"
    done = dowse("-qn", 'int lost; BEGIN { lost = 7; exit(0); } END { printf("%d %d", lost, lost()); }')
    assert done.stdout.strip() == "7 0"


def test_faults_that_a_script_handles_are_no_loss():
    program = 'BEGIN { trace(*(int *)0); } BEGIN { exit(0); } END { printf("%d", lost()); }'
    assert dowse("-q", "-x", "noerror", "-n", program).stdout.strip() == "1"
    assert dowse("-q", "-x", "noerror", "-n", program + "ERROR { seen = 1; }").stdout.strip() == "0"


def test_every_profile_is_marked_and_stays_so(tmp_path):
    names = ["p.svg", "p.html", "p.top", "p.tree", "p.folded", "p.pb.gz", "p.speedscope.json", "p.dowse"]
    outputs = [word for name in names for word in ("-o", name)]
    done = dowse(*TWO_DROPS_AND_A_FAULT, "-x", "oformat=svg", *outputs, cwd=tmp_path)
    assert "INCOMPLETE" not in done.stdout
    for name in names[:5]:
        assert MARK + LOSSES in (tmp_path / name).read_text(), name
    assert "Flame Graph (incomplete)" in (tmp_path / "p.svg").read_text()
    assert MARK + LOSSES in gzip.decompress((tmp_path / "p.pb.gz").read_bytes()).decode("latin-1")
    assert json.loads((tmp_path / "p.speedscope.json").read_text())["name"].endswith("(incomplete)")

    edits = [["p.folded", "--reverse"], ["p.dowse", "--post-process", "tail -1"]]
    for arguments in [[name] for name in names[4:]] + edits:
        lines = dowse("convert", *arguments, "-o", "-", cwd=tmp_path).stdout.splitlines()
        assert lines[0] == f"{MARK}{LOSSES} 0", arguments
        assert [line.split()[-1] for line in lines[1:]] == ["5"]

    (tmp_path / "whole.folded").write_text("main 3\n")
    for arguments in ["whole.folded", "p.folded"], ["--diff", "p.folded", "whole.folded"]:
        assert dowse("convert", *arguments, "--format", "top", cwd=tmp_path).stdout.startswith(MARK + LOSSES)
