"""Running a tool with -p on a program that waits for it."""
import os
import select
import subprocess

from support import DOWSE, TIMEOUT_S


def start(stack, *command, **options):
    process = stack.enter_context(subprocess.Popen(list(map(str, command)), text=True, **options))
    stack.callback(process.kill)
    return process


def attach(stack, target, *arguments):
    """Returns once the tool has said that it traces, which it does on a terminal."""
    terminal, device = os.openpty()
    stack.callback(os.close, terminal)
    tracer = start(stack, DOWSE, *arguments, "-p", target.pid, stdout=subprocess.PIPE, stderr=device)
    os.close(device)
    said = b""
    while b"Ctrl-C ends" not in said:
        assert select.select([terminal], [], [], TIMEOUT_S)[0]
        said += os.read(terminal, 4096)
    return tracer
