"""Comparisons and merges are of time, and survive a program's renaming."""
import json

import pytest

from converting import convert, stacks
from support import dowse


def sampled(hz, *, seconds=2, periods=True):
    """perf's text for a program that spends a quarter of its time in parse() and the rest in draw()."""
    period = 10**9 // hz
    header = "" if periods else ("# event : name = cpu-clock:pppH, , id = { 7, 8 }, type = 1, size = 128, "
                                 f"{{ sample_period, sample_freq }} = {hz}, sample_type = IP|TID, freq = 1\n")
    return header + "".join(f"app 7 {1 + number / hz:.6f}: {period if periods else ''} cpu-clock:\n"
                            f"\t1 {'draw' if number % 4 else 'parse'} (/app)\n\t2 main (/app)\n\n"
                            for number in range(hz * seconds))


def save(path, hz, form):
    if form.startswith("."):
        convert(sampled(hz), "--samples", "-o", path.with_suffix(form))
        return path.with_suffix(form)
    path.write_text(sampled(hz, periods=form == "periods"))
    return path


def changes(text):
    return {stack: (float(before), float(after))
            for stack, before, after in (line.rsplit(" ", 2) for line in text.splitlines())}


@pytest.mark.parametrize("first, second", [(".pb.gz", ".pb.gz"), (".json", ".json"), (".pb.gz", "periods"),
                                           ("periods", ".json"), ("header", "header")])
def test_the_rate_makes_no_difference(tmp_path, first, second):
    files = save(tmp_path / "a", 1000, first), save(tmp_path / "b", 400, second)
    compared = dowse("convert", "--diff", *files)
    assert changes(compared.stdout) == {"app;main;parse": (5e8, 5e8), "app;main;draw": (15e8, 15e8)}
    assert compared.stderr == ""
    assert stacks(dowse("convert", *files).stdout) == {"app;main;parse": 1e9, "app;main;draw": 3e9}


def test_the_time_strip_is_merged_in_time_too(tmp_path):
    page = dowse("convert", save(tmp_path / "a", 1000, "header"), save(tmp_path / "b", 400, "header"),
                 "--format", "html").stdout
    data = json.loads(page.split('id="profile">')[1].split("</script>")[0])
    assert sum(data["cells"][2::3]) == 4e9


def test_samples_stay_samples_at_one_rate_or_on_request(tmp_path):
    fast, slow = save(tmp_path / "a", 1000, ".pb.gz"), save(tmp_path / "b", 400, ".pb.gz")
    assert changes(dowse("convert", "--diff", fast, fast).stdout)["app;main;parse"] == (500, 500)
    assert changes(dowse("convert", "--diff", fast, slow, "--samples").stdout)["app;main;parse"] == (500, 200)


def test_an_unknown_rate_is_said(tmp_path):
    fast, slow = save(tmp_path / "a", 1000, ".pb.gz"), save(tmp_path / "b", 400, ".folded")
    done = dowse("convert", "--diff", fast, slow)
    assert changes(done.stdout)["app;main;parse"] == (500, 200)
    assert "sampling rate" in done.stderr and "--normalize" in done.stderr
    assert "sampling rate" in dowse("convert", fast, slow).stderr
    assert dowse("convert", "--diff", fast, slow, "--normalize").stderr == ""


def compare(tmp_path, before, after):
    (tmp_path / "before").write_text(before)
    done = dowse("convert", "--diff", "--unit=ns", tmp_path / "before", "-", input=after)
    return changes(done.stdout), done.stderr


@pytest.mark.parametrize("old, new", [("app-old", "app-new"), ("a", "a-program-with-a-long-name")])
def test_a_renamed_program_is_no_change(tmp_path, old, new):
    def profile(name, version):
        return (f"{name[:15]};{name}`0x10;main;{name}`0x20 9\n{name[:15]};{name}`0x10;main;libz.so.{version}`0x9 4\n"
                f"{name[:9]}-io;clone3;serve;read 3\n{name[:9]}-gc;clone3;sweep 2\nlogger;clone3;log;[{name}] 1\n")

    found, said = compare(tmp_path, profile(old, "1.2"), profile(new, "1.3"))
    assert found == {stack: (weight, weight) for stack, weight in stacks(profile(new, "1.3")).items()}
    assert f"comparing the thread {old} with {new[:15]}\n" in said
    assert f"comparing the module {old} with {new}\n" in said


def test_a_renamed_program_may_have_changed_a_lot(tmp_path):
    assert compare(tmp_path, "old;main;slow 9\nold;main 1\n", "new;main;fast 4\nnew;main 1\n")[0] == {
        "new;main": (1, 1), "new;main;slow": (9, 0), "new;main;fast": (0, 4)}


@pytest.mark.parametrize("gone, new", [("gc;clone3;sweep", "logger;clone3;log"), ("read;syscall", "write;syscall"),
                                       ("app;main;[libz.so.1]", "app;main;[libzstd.so.1]"),
                                       ("app;main;[unknown]", "app;main;[app]")],
                         ids=["threads", "functions", "libraries", "unknown"])
def test_what_has_really_gone_is_gone(tmp_path, gone, new):
    assert compare(tmp_path, f"app;main 9\n{gone} 2\n", f"app;main 9\n{new} 3\n") == (
        {"app;main": (9, 9), gone: (2, 0), new: (0, 3)}, "")


@pytest.mark.parametrize("options", [[], ["--lines"], ["--tid"]], ids=["plain", "lines", "tid"])
def test_a_renamed_program_in_perf_text(tmp_path, options):
    text = "{0} {1} 1.5: 1000 cpu-clock:\n\t1 [unknown] (/{0})\n\t2 main (/{0})\n\n"
    (tmp_path / "before").write_text(text.format("old", 7))
    done = dowse("convert", "--diff", tmp_path / "before", "-", *options, input=text.format("new", 8))
    assert [*changes(done.stdout).values()] == [(1000, 1000)]
