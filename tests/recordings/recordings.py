"""What the tests of recordings share. The layout here is read from docs/recordings.md, not from dowse's code."""
import os
import re
import struct
from pathlib import Path

from support import FIXTURES, dowse

HERE = Path(__file__).parent
SUBJECT = FIXTURES / "recordings-subject"
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith(("DEBUGINFOD", "DOWSE_DEBUG"))}
FILE_HEADER, CHUNK_HEADER = struct.Struct("<8sI"), struct.Struct("<5I")


def chunk_ends(data):
    """The offset after each whole chunk."""
    ends, at = [], FILE_HEADER.size
    while at + CHUNK_HEADER.size <= len(data):
        at += CHUNK_HEADER.size + CHUNK_HEADER.unpack_from(data, at)[1]
        if at <= len(data):
            ends.append(at)
    return ends


def total(folded, pattern=""):
    return sum(int(line.split()[-1]) for line in folded.splitlines() if re.search(pattern, line))


def convert(*arguments, env=ENVIRONMENT, **options):
    return dowse("convert", *arguments, env=env, **options)
