"""Nothing piles up in a long run, and nothing is lost when the tables start afresh."""
import subprocess
import time
from pathlib import Path

from recordings import ENVIRONMENT, SUBJECT, convert, total
from stacks.profiles import each_sampler
from support import DOWSE, TIMEOUT_S, dowse, needs_bpf

PROGRAMS = 150
SHORT_LIVES = f"""
for i in $(seq {PROGRAMS}); do cp {SUBJECT} brief-$i; ./brief-$i 3; rm brief-$i; done
echo done; read -r _
"""


def held_by(pid):
    """The short-lived programs that dowse has mapped or open."""
    names = Path(f"/proc/{pid}/maps").read_text().splitlines()
    for link in Path(f"/proc/{pid}/fd").iterdir():
        try:
            names.append(str(link.readlink()))
        except FileNotFoundError:
            pass
    return [name for name in names if "/brief-" in name]


@each_sampler
def test_deleted_programs_are_named_and_released(sampler, tmp_path):
    out = tmp_path / "out.folded"
    with subprocess.Popen([DOWSE, "flame", "--sampler", sampler, "-o", out, "--", "sh", "-c", SHORT_LIVES],
                          cwd=tmp_path, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=ENVIRONMENT) as profiler:
        assert profiler.stdout.readline() == b"done\n"
        deadline = time.monotonic() + TIMEOUT_S
        while (held := held_by(profiler.pid)) and time.monotonic() < deadline:
            time.sleep(0.1)
        profiler.communicate(b"\n")
    assert (held, profiler.returncode) == ([], 0)
    assert total(out.read_text(), r"^brief-\d+;.*;main;outer") > 0


@needs_bpf
def test_every_event_outlasts_a_fresh_start_of_the_tables(tmp_path):
    """Each key is an event, and the tables last for 65,536."""
    saved, live, keys = tmp_path / "run.dowse", tmp_path / "run.folded", 150_000
    program = 'syscall::write:entry /pid == $target/ { @["dd", self->n++, ustack(1)] = count(); }'
    dowse("-x", "oformat=folded", "-x", "aggsize=128m", "-n", program, "-o", saved, "-o", live,
          "-c", f"dd if=/dev/zero of=/dev/null bs=1 count={keys} status=none")
    folded = live.read_text()
    assert sorted(int(line.split(";")[1]) for line in folded.splitlines()) == list(range(keys))
    assert total(folded) == keys and convert(saved).stdout == folded


def test_samples_on_ever_new_paths_take_little_room(tmp_path):
    """A minute at 997 Hz must fit in 2 MB. The first seconds cost the most, since all their stacks are new."""
    saved = tmp_path / "run.dowse"
    dowse("flame", "-o", saved, "--", SUBJECT, "paths", 2000)
    assert saved.stat().st_size / total(convert(saved).stdout) < 2e6 / (60 * 997)
