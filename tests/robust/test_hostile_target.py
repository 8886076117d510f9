"""A target's names and files are untrusted. tests/symbols and tests/unit/symbols.c have more, on their files."""
import os
import pty
import re
import select
import shutil
import subprocess
import tempfile
import tty
from pathlib import Path

import pytest
from support import DOWSE, FIXTURES, TIMEOUT_S, dowse, needs_bpf, run

# As long as the word that it replaces: set the window's title, ring, CSI in UTF-8 and as a lone byte, backspace.
ESCAPES = b"\x1b]0;\x07\xc2\x9b\x9b\b"
NOBODY = 65534
AS_NOBODY = {"user": NOBODY, "group": NOBODY, "extra_groups": []}
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to change user")


@pytest.fixture
def hostile(tmp_path):
    """The folder in which ./program leads to the executable, whose real name is as bad as the others."""
    executable = tmp_path / os.fsdecode(ESCAPES + b"module")
    executable.write_bytes((FIXTURES / "robust-hostile").read_bytes().replace(b"HOSTILE__", ESCAPES))
    executable.chmod(0o755)
    (tmp_path / "program").symlink_to(executable)
    yield tmp_path
    (tmp_path / "perf-map").resolve().unlink(missing_ok=True)


def on_terminal(folder, *arguments):
    """All that dowse writes to stdout and stderr. It is told to use no escapes of its own."""
    screen, terminal = pty.openpty()
    tty.setraw(terminal)
    with subprocess.Popen([DOWSE, *arguments], cwd=folder, stdin=subprocess.DEVNULL, stdout=terminal, stderr=terminal,
                          env=os.environ | {"TERM": "dumb", "NO_COLOR": "1"}) as process:
        os.close(terminal)
        shown = b""
        try:
            while select.select([screen], [], [], TIMEOUT_S)[0]:
                shown += os.read(screen, 65536)
        except OSError:  # Every writer has left.
            pass
        finally:
            process.kill()
            os.close(screen)
    return shown


def check_harmless(shown, names):
    text = shown.decode(errors="surrogateescape")
    assert [line for line in text.split("\n") if re.search("[\0-\x08\x0b-\x1f\x7f-\x9f\udc80-\udcff]", line)] == []
    # A backspace ends ESCAPES, and however it is spelt out, the name follows.
    assert [name for name in names.split() if not re.search(rf"(08|\\b|[^\w\s-]){name}", text, re.I)] == [], text


PROBE = "*$target:::*probe"
D_CASES = {
    "columns": (("-n", f"{PROBE}, pid$target:a.out:*function:entry"), "function probe"),
    "flow": (("-Fn", "pid$target:a.out:*function:entry, pid$target:a.out:*function:return"), "function"),
    "list": (("-lvn", "*$target:a.out::*probe"), "provider module function probe"),
    "variables": (("-qn", PROBE + '{ printf("%s %s %s %s %s %S", probeprov, probemod, probefunc, probename, execname,'
                   "curpsinfo->pr_fname); }"), "provider module function probe thread"),
    "memory": (("-qn", PROBE + "{ trace(copyinstr(arg0)); tracemem(copyin(arg0, 16), 16); print(curpsinfo->pr_fname);"
                "print(*curpsinfo); }"), "thread"),
    "stacks": (("-qn", PROBE + "{ ustack(); usym(uregs[R_PC]); umod(uregs[R_PC]); uaddr(uregs[R_PC]); }"),
               "module function generated"),
    "keys": (("-qn", PROBE + '{ @a[execname, ustack(), ufunc(uregs[R_PC])] = count(); @q[execname] = quantize(1);'
              '@p[execname, ustack()] = count(); } END { printa("%s %k %@d", @p); }'), "thread function generated"),
    "bars": (("-x", "agghist", "-x", "aggpack", "-qn",
              PROBE + "{ @a[execname] = count(); @q[execname] = quantize(1); }"), "thread"),
    "json": (("-x", "oformat=json", "-n", PROBE + '{ trace(execname); printf("%s", execname); ustack();'
              "@[execname, ustack()] = count(); }"), "provider module function thread generated"),
    "tree": (("-x", "oformat=tree", "-qn", PROBE + "{ @[execname, ustack()] = count(); }"), "thread function"),
    "fault": (("-qn", PROBE + "{ trace(*(int *)0); }"), "provider module function probe"),
    "compile error": (("-qn", PROBE + "{ trace(args[5]); }"), ""),
    "suggestion": (("-n", "pid$target:nonesuch::entry"), ""),
    "verbose": (("-vn", PROBE + "{ ustack(); }"), "function"),
}
TOOL_CASES = {
    "calls": "function", "calls --time": "function", "calls --flow": "function", "latency *function": "function",
    "allocs": "module function", "allocs --leaks": "function", "io": "file", "offcpu": "thread function",
    "tasks": "thread", "panics": "thread module",
}


@needs_bpf
@pytest.mark.parametrize("arguments, names", D_CASES.values(), ids=D_CASES)
def test_d_passes_no_escape_to_the_terminal(hostile, arguments, names):
    check_harmless(on_terminal(hostile, "-c", "./program jit", *arguments), names)


@needs_bpf
@pytest.mark.parametrize("tool, names", TOOL_CASES.items(), ids=TOOL_CASES)
def test_the_tools_pass_no_escape_to_the_terminal(hostile, tool, names):
    ending = ["abort"] if tool == "panics" else []
    check_harmless(on_terminal(hostile, *tool.split(), "--", "./program", "jit", *ending), names)


@pytest.mark.parametrize("form", ["svg", "html", "folded", "speedscope", "top", "tree"])
def test_flame_passes_no_escape_to_the_terminal(hostile, form):
    shown = on_terminal(hostile, "flame", "-v", "--lines", "--format", form, "-o", "-", "./program", "jit", "spin")
    check_harmless(shown, "inlined source" + (" thread function" if form != "top" else ""))


@pytest.mark.parametrize("form", [(), ("--json",)], ids=["text", "json"])
def test_doctor_passes_no_escape_to_the_terminal(hostile, form):
    executable = (hostile / "program").resolve()
    executable.write_bytes(executable.read_bytes().replace(b"libc.so.6\0", ESCAPES + b"\0"))
    shown = on_terminal(hostile, "doctor", *form, executable)
    check_harmless(shown, "module")
    assert re.search(rb"]0;\S*08(?!module)", shown), "the missing library is not named"


@pytest.fixture
def public():
    """A folder of an ordinary user's, with a stripped program whose debug file is kept elsewhere."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        os.chown(folder, NOBODY, NOBODY)
        (folder / "secret").mkdir(0o700)
        shutil.copy(DOWSE, folder)
        run("objcopy", "--only-keep-debug", FIXTURES / "robust-hostile", folder / "secret/program.debug", status=0)
        run("objcopy", "--strip-all", f"--add-gnu-debuglink={folder}/secret/program.debug",
            FIXTURES / "robust-hostile", folder / "program", status=0)
        yield folder


@needs_root
@pytest.mark.parametrize("link, destination", [("program.debug", "secret/program.debug"), (".debug", "secret")])
def test_a_link_planted_as_a_debug_file_is_not_followed(public, link, destination):
    def has_names():
        return "HOSTILE__function" in dowse("flame", "--format=folded", "-o-", public / "program", "spin").stdout

    run("ln", "-s", destination, link, cwd=public, status=0, **AS_NOBODY)
    assert not has_names()
    (public / link).unlink()
    (public / destination).rename(public / link)
    assert has_names()


@needs_root
@pytest.mark.parametrize("user", [{}, AS_NOBODY], ids=["root", "nobody"])
@pytest.mark.parametrize("plant", ["mkfifo {}", "ln -s fifo {}", "ln -s /dev/zero {}", "ln -s decoy {}"])
def test_what_takes_the_place_of_a_running_executable_is_not_read(public, user, plant):
    os.mkfifo(public / "fifo")
    (public / "decoy").write_bytes((FIXTURES / "robust-hostile").read_bytes().replace(b"HOSTILE__", b"DECOY____"))
    # The kernel shows the path of a deleted file with this ending, so that name is taken too.
    plants = "; ".join(plant.format(f"'{name}'") for name in ("program", "program (deleted)"))
    script = f"exec 3<program; rm program; {plants}; exec /proc/self/fd/3 spin spin"
    result = run(public / "dowse", "flame", "--format=folded", "-o-", "sh", "-ec", script, cwd=public, status=0, **user)
    # The program is stripped.
    assert re.search(r"^HOSTILE__thread;program`\w+;__libc_start_main;.*;program`\w+", result.stdout, re.MULTILINE)
    assert "DECOY" not in result.stdout


@needs_bpf
def test_a_fifo_named_as_a_module_is_refused(tmp_path):
    os.mkfifo(tmp_path / "fifo")
    assert "fifo" in dowse("-ln", "pid$target:./fifo::entry", "-c", "true", cwd=tmp_path, status=1).stderr


def test_doctor_does_not_block_on_a_fifo_as_a_program_or_its_library(tmp_path):
    os.mkfifo(tmp_path / "libd.so.9")
    assert "libd.so.9" in dowse("doctor", tmp_path / "libd.so.9", status=1).stdout

    # Its run path is its own folder.
    program = tmp_path / "program"
    program.write_bytes((FIXTURES / "robust-hostile").read_bytes().replace(b"libc.so.6\0", b"libd.so.9\0"))
    program.chmod(0o755)
    assert "libd.so.9" in dowse("doctor", program, status=1).stdout
