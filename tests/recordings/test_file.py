"""Files of each version keep opening, and one that is cut or damaged is never misread."""
import zlib
from collections import Counter

import pytest
from recordings import CHUNK_HEADER, FILE_HEADER, HERE, chunk_ends, convert, total

SAMPLE = HERE / "version-1" / "cpu.dowse"
DATA = SAMPLE.read_bytes()
ENDS = chunk_ends(DATA)


def read(data, status=0):
    result = convert("-q", "-", input=bytes(data), text=False, status=status)
    return result.stdout.decode(), result.stderr.decode()


def without_states(folded):
    """The first recordings have each wait's state, but their runs did not draw it."""
    weights = Counter()
    for stack, weight in (line.rsplit(" ", 1) for line in folded.splitlines()):
        weights[stack.removesuffix(";[blocked]").removesuffix(";[runnable]")] += int(weight)
    return weights


def stored(pattern):
    return [pytest.param(path, id=str(path.relative_to(HERE))) for path in sorted(HERE.glob(pattern))]


@pytest.mark.parametrize("path", stored("release-*/*"))
def test_a_profile_that_a_release_wrote_opens_whole(path):
    result = convert(path)
    assert (result.stdout, result.stderr) == ((path.parent / "wall.folded").read_text(), "")


@pytest.mark.parametrize("path", stored("version-*/*.dowse"))
def test_a_stored_recording_opens_whole(path):
    """Never make these again. Each is of a program that is gone, and its run wrote the folded file beside it."""
    result = convert("-q", "--tid", path)
    assert without_states(result.stdout) == without_states(path.with_suffix(".folded").read_text())
    assert result.stderr == ""


def test_a_cut_file_has_just_its_whole_chunks():
    totals = []
    for count, (end, next_end) in enumerate(zip(ENDS, ENDS[1:]), 1):
        readings = {read(DATA[:size]) for size in (end, end + 1, end + CHUNK_HEADER.size, next_end - 1)}
        (folded, message), = readings
        assert f"cut short, as by kill -9 or a full disk; read its {count} whole chunk" in message
        totals.append(total(folded))
    assert len(totals) > 3 and totals == sorted(set(totals)) and totals[-1] <= total(read(DATA)[0])


@pytest.mark.parametrize("size", [7, FILE_HEADER.size, ENDS[0] - 1])
def test_a_file_without_one_whole_chunk_is_an_error(size):
    assert "cut short before the end of its first chunk" in read(DATA[:size], status=1)[1]


@pytest.mark.parametrize("start, end", [(FILE_HEADER.size, ENDS[0]), ENDS[1:3], ENDS[-2:]])
def test_a_changed_bit_is_an_error_that_tells_where(start, end):
    for at in [*range(start, start + CHUNK_HEADER.size, 2), (start + end) // 2, end - 1]:
        changed = bytearray(DATA)
        changed[at] ^= 1 << at % 8
        folded, message = read(changed, status=1)
        assert folded == "" and f"damaged in the chunk at byte {start}: " in message
        assert (f"head -c {start} " in message) == (start != FILE_HEADER.size)


@pytest.mark.parametrize("data, message", [
    (DATA[:ENDS[0]] + DATA[ENDS[1]:], "out of order"),
    (DATA + DATA, "after the recording's end"),
    (DATA.replace(b"\r\n", b"\n"), "copied as text"),
    (DATA[:8] + b"\2" + DATA[9:], "a recording of version 2, and this dowse reads version 1"),
], ids=["missing", "joined", "line-ends", "later"])
def test_other_damage_is_named(data, message):
    assert message in read(data, status=1)[1]


def test_a_huge_chunk_is_refused_before_it_is_read():
    header = CHUNK_HEADER.pack(0, 100, 1 << 31, 0, 0)[:-4]
    data = DATA[:FILE_HEADER.size] + header + zlib.crc32(header).to_bytes(4, "little")
    assert "larger than the limit of 64 MiB" in read(data, status=1)[1]
