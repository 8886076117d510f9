"""A sampler that fails to start hands over to the next."""
import re
import resource

import pytest
from support import DOWSE, FIXTURES, needs_bpf, run

pytestmark = needs_bpf
REFUSE, BUSY = FIXTURES / "harm-refuse", FIXTURES / "flame-busy"


@pytest.mark.parametrize("refused, passed_over, used", [("maps", ["bpf"], "perf events"),
                                                        ("rings", ["bpf", "perf"], "ptrace")])
def test_the_next_sampler_runs_the_command_once_and_as_it_would_have(refused, passed_over, used, tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (200, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))

    result = run(REFUSE, refused, DOWSE, "flame", "-o", "out.folded", "sh", "-c", f"ulimit -n; {BUSY} first; exit 3",
                 cwd=tmp_path, preexec_fn=limit, status=3)
    assert result.stdout == "200\n"
    assert re.findall(r"cannot sample with (\w+): .*Input/output error", result.stderr) == passed_over
    assert re.findall(r"sampling with (.*) at", result.stderr) == [used]
    assert re.search(r";_start;.*;main;first", (tmp_path / "out.folded").read_text())


def test_a_sampler_that_was_asked_for_has_no_successor(tmp_path):
    result = run(REFUSE, "maps", DOWSE, "flame", "--sampler=bpf", "echo", "ran", cwd=tmp_path, status=1)
    assert result.stdout == ""
    assert re.fullmatch(r"dowse: cannot sample with bpf: .*Input/output error\n", result.stderr)


def test_when_none_starts_each_says_why(tmp_path):
    messages = run(REFUSE, "maps", DOWSE, "flame", "--wall", "true", cwd=tmp_path, status=1).stderr
    assert re.search(r"bpf: .*Input/output error.*perf: it sees only.*ptrace: it sees only", messages, re.S)
