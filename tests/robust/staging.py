"""One run of dowse against robust-target, and the checks that nothing of it stays behind."""
import ctypes
import mmap
import os
import platform
import re
import signal
import struct
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from support import DOWSE, FIXTURES, TIMEOUT_S, run

TARGET, PLUGIN = FIXTURES / "robust-target", FIXTURES / "librobust-plugin.so"
LIBC = ctypes.CDLL(None, use_errno=True)
PR_SET_CHILD_SUBREAPER = 36
SYS_BPF = {"x86_64": 321, "aarch64": 280}[platform.machine()]
GET_NEXT_ID = {"prog": 11, "map": 12, "btf": 23, "link": 31}

# Each prints a dot for each firing.
SYSCALL = 'syscall::write:entry /pid == $target/ { @s[ustack()] = count(); printf("."); }'
PID = 'pid$target::churn:entry, pid$target::churn:return, pid$target:libc:raise:entry { printf("."); }'
USDT = 'robust$target:::churn { @u[ustack()] = count(); printf("."); }'
LATE = 'plugin$target:::mix, pid$target:librobust-plugin:plugin_mix:entry { printf("."); }'


def wait_until(condition, what):
    deadline = time.monotonic() + TIMEOUT_S
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.002)


def read(path):
    """A file of /proc, which may be gone."""
    try:
        return Path(path).read_text(errors="replace")
    except (FileNotFoundError, ProcessLookupError):
        return ""


def entries(folder):
    try:
        return list(Path(folder).iterdir())
    except (FileNotFoundError, ProcessLookupError):
        return []


def children(pid):
    return {int(word) for task in entries(f"/proc/{pid}/task") for word in read(task / "children").split()}


def status(pid, field):
    match = re.search(rf"^{field}:\s+(\S+)", read(f"/proc/{pid}/status"), re.M)
    return match and match[1]


def bpf_object_exists(kind, number):
    attributes = (ctypes.c_uint32 * 3)(number - 1)
    found = LIBC.syscall(SYS_BPF, GET_NEXT_ID[kind], attributes, ctypes.sizeof(attributes)) == 0
    assert found or ctypes.get_errno() == 2, os.strerror(ctypes.get_errno())
    return found and attributes[1] == number


def with_plain_nops(code):
    """When an optimised uprobe goes, the kernel leaves its call as the operand of x86-64's long nop."""
    return re.sub(rb"(\x66\x2e\x0f\x1f\x84)\xe8....", rb"\1" + bytes(5), code, flags=re.DOTALL)


def patched_files(pid):
    """The mapped files whose code differs in memory, as it does where a probe is."""
    patched = set()
    for line in read(f"/proc/{pid}/maps").splitlines():
        addresses, permissions, offset, _, _, *path = line.split(maxsplit=5)
        if "x" in permissions and path and path[0].startswith("/") and Path(path[0]) != PLUGIN:
            start, end = (int(address, 16) for address in addresses.split("-"))
            with open(path[0], "rb") as file, open(f"/proc/{pid}/mem", "rb") as memory:
                code = os.pread(file.fileno(), end - start, int(offset, 16))
                if with_plain_nops(os.pread(memory.fileno(), len(code), start)) != with_plain_nops(code):
                    patched.add(path[0])
    return patched


@cache
def untraced_lines(rounds):
    with tempfile.NamedTemporaryFile() as state:
        state.truncate(8)
        return run(TARGET, PLUGIN, state.name, rounds, status=0).stdout.splitlines()


class Scene:
    """With `attach`, the target is started first. Otherwise dowse launches it, and they share stdin and stdout."""

    def __init__(self, folder, attach):
        self.folder = folder
        self.strangers = children(os.getpid())
        self.bpf_objects = set()
        self.dowse = self.attached = None
        (folder / "state").write_bytes(bytes(8))
        with open(folder / "state", "r+b") as state:
            self.state = mmap.mmap(state.fileno(), 8)
        reader, writer = os.pipe()
        self.input = open(writer, "wb")
        self.streams = {"stdin": open(reader, "rb"), "stdout": open(folder / "output", "w"),
                        "stderr": open(folder / "messages", "w")}
        self.command = [str(TARGET), str(PLUGIN), str(folder / "state")]
        if attach:
            self.attached = subprocess.Popen(self.command, start_new_session=True, **self.streams)
            self.wait_for_rounds(1)

    def start(self, *arguments, **streams):
        """`arguments` lacks only the target."""
        if self.attached:
            target = ["-p", str(self.attached.pid)]
            streams.setdefault("stdout", subprocess.DEVNULL)
        elif arguments[0].startswith("-"):
            target = ["-c", " ".join(f"'{word}'" for word in self.command)]
        else:
            target = ["--", *self.command]
        self.dowse = subprocess.Popen([DOWSE, *arguments, *target], cwd=self.folder, start_new_session=True,
                                      **self.streams | streams)

    @property
    def rounds(self):
        return struct.unpack("II", self.state)[0]

    @property
    def raised_semaphores(self):
        return struct.unpack("II", self.state)[1]

    @property
    def messages(self):
        return read(self.folder / "messages")

    def wait_for_rounds(self, count):
        goal = self.rounds + count
        wait_until(lambda: self.rounds >= goal, "the target runs")

    def note_bpf_objects(self):
        """Others may be using BPF too. Ours are those that our dowse has had open."""
        for path in entries(f"/proc/{self.dowse.pid}/fdinfo"):
            with suppress(PermissionError):  # It is exiting.
                self.bpf_objects.update((kind, int(number)) for kind, number in
                                        re.findall(r"^(prog|map|btf|link)_id:\s+([1-9]\d*)", read(path), re.M))

    def survivors(self):
        """The target, and whatever else dowse started: they become our children when it dies."""
        return children(os.getpid()) - self.strangers - {self.dowse.pid if self.dowse else 0}

    def check_the_target_is_free(self):
        def running():
            return [pid for pid in self.survivors() if status(pid, "State") not in ("Z", None)]

        # A program that was still held dies with dowse, before any of its code has run.
        wait_until(lambda: self.rounds or not running(), "the program has either started or died")
        if not self.rounds:
            return
        (pid,) = (pid for pid in self.survivors() if status(pid, "Name") == TARGET.name)
        wait_until(lambda: not patched_files(pid), "the probes are gone")
        assert status(pid, "State") != "Z", self.messages
        self.wait_for_rounds(2)
        wait_until(lambda: not self.raised_semaphores, "the semaphores are down")
        assert status(pid, "TracerPid") == "0"

    def check_the_target_ends_as_if_untraced(self):
        self.input.close()
        statuses = []
        while pids := self.survivors():
            wait_until(lambda: all(status(pid, "State") == "Z" for pid in pids), "all that dowse started has ended")
            statuses += [os.waitpid(pid, 0)[1] for pid in pids]
        lines = read(self.folder / "output").splitlines()
        if self.rounds:
            assert 0 in statuses and lines.pop() == "done", self.messages
        assert len(lines) == self.rounds
        assert lines == untraced_lines(max(64, 1 << len(lines).bit_length()))[:len(lines)]

    def close(self):
        if self.dowse:
            self.dowse.kill()
            self.dowse.wait()
        while pids := self.survivors():
            for pid in pids:
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)
        if self.attached:
            self.attached.wait()
        for stream in (self.input, self.state, *self.streams.values()):
            stream.close()


@contextmanager
def staged(parent, attach):
    assert LIBC.prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0
    scene = Scene(Path(tempfile.mkdtemp(dir=parent)), attach)
    try:
        yield scene
    finally:
        scene.close()
        LIBC.prctl(PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0)
