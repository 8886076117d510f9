"""Aggregations outgrow the memory that is set aside for them, without dowse's help."""
import signal
import subprocess

import pytest
from support import DOWSE, FIXTURES, IN_GUEST, needs_bpf

pytestmark = needs_bpf
WORKLOAD = FIXTURES / "session-workload"
WRITE = "syscall::write:entry /pid == $target && arg0 == 12345/"


def rows_after_a_flood(script, count, stopped):
    """Each number up to `count` is written four times, by two threads at once."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([WORKLOAD, "flood", str(count)], **pipes) as program:
        pid = program.stdout.readline().strip()
        with subprocess.Popen([DOWSE, "-qn", 'BEGIN { printf("live\\n"); }' + script, "-p", pid], **pipes) as tracer:
            assert tracer.stdout.readline() == "live\n"
            if stopped:
                tracer.send_signal(signal.SIGSTOP)
            program.communicate("\n")
            tracer.send_signal(signal.SIGCONT)
            output, messages = tracer.communicate()
    assert messages == ""
    return [line.split() for line in output.splitlines() if line]


@pytest.mark.guest
def test_every_function_keeps_its_keys_while_dowse_is_stopped():
    """An entry with this key takes 192 bytes, and there are 10 to a number: several times what is set aside."""
    count = 2500 if IN_GUEST else 10000
    prefix = "x" * 100
    functions = ["count()", "sum(arg2)", "avg(arg2)", "min(this->n)", "max(this->n)", "stddev(arg2)",
                 "percentile(arg2, 50)", "sum(-arg2)", "sum(1)"]
    updates = "".join(f"@a{i}[this->key] = {function};" for i, function in enumerate(functions))
    names = ", ".join(f"@a{i}" for i in range(len(functions)))
    rows = rows_after_a_flood(f"""
        {WRITE} {{ this->key = strjoin("{prefix}", lltostr(arg2)); this->n = arg2; {updates} @n[arg2] = count(); }}
        END {{ printa("%s{" %@d" * len(functions)}\\n", {names}); printa("%d %@d\\n", @n); }}""", count, stopped=True)
    expected = {f"{prefix}{n}": [4, 4 * n, n, n, n, 0, n, -4 * n, 4] for n in range(1, count + 1)}
    expected |= {str(n): [4] for n in range(1, count + 1)}
    assert len(rows) == len(expected)
    assert {key: [int(value) for value in values] for key, *values in rows} == expected
