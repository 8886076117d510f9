"""`cargo dowse`, on a real workspace with no dependencies."""
import json
import os
import pwd
import re
import shutil
import tempfile
from pathlib import Path

import pytest
from support import BUILD, DOWSE, dowse, needs_bpf, run

LIBRARY = """
#[inline(always)]
fn stir(state: &mut u64) {
    for _ in 0..100_000 {
        unsafe { std::ptr::write_volatile(state, std::ptr::read_volatile(state) ^ 1) }
    }
}

/// Says who it is and what it was given, and uses enough of the processor to be sampled.
#[inline(never)]
pub fn report(who: &str) {
    println!("\\nwho={}", who);
    println!("exe={}", std::env::current_exe().unwrap().display());
    println!("folder={}", std::env::current_dir().unwrap().display());
    println!("arguments={:?}", std::env::args().skip(1).collect::<Vec<_>>());
    println!("features={} {}", cfg!(feature = "usual"), cfg!(feature = "extra"));
    println!("checks={}", cfg!(debug_assertions));
    for (name, value) in std::env::vars() {
        println!("${}={:?}", name, value);
    }
    let mut state = 0;
    for _ in 0..if cfg!(debug_assertions) { 40 } else { 1500 } {
        stir(&mut state);
    }
}

#[test]
fn in_library() { report("library tests") }
"""


def package(name, more=""):
    return f'[package]\nname = "{name}"\nversion = "1.2.3"\nedition = "2021"\n{more}\n'


def program(who):
    return f'fn main() {{ shared::report("{who}") }}\n#[test]\nfn in_binary() {{ shared::report("{who} tests") }}\n'


SHARED = '[dependencies]\nshared = { path = "../shared", default-features = false }\n'
FILES = {
    "Cargo.toml": '[workspace]\nmembers = ["app", "tool", "shared"]\ndefault-members = ["app"]\nresolver = "2"\n'
                  '[profile.release]\nstrip = true\n'
                  '[profile.tuned]\ninherits = "release"\nstrip = false\ndebug = true\n'
                  '[profile.limited]\ninherits = "release"\ndebug = 1\n',
    ".cargo/config.toml": '[env]\nFROM_CONFIG = "a b"\n',
    "shared/Cargo.toml": package("shared", "[features]\nusual = []\nextra = []"),
    "shared/src/lib.rs": LIBRARY,
    "app/Cargo.toml": package("app", f'default-run = "app"\n{SHARED}[features]\ndefault = ["shared/usual"]\n'
                                     'extra = ["shared/extra"]\n[[bench]]\nname = "speed"\nharness = false'),
    "app/src/main.rs": program("app"),
    "app/src/bin/status.rs": 'fn main() { std::io::copy(&mut std::io::stdin(), &mut std::io::stdout()).unwrap();'
                             ' shared::report("status"); std::process::exit(3) }',
    "app/examples/broken.rs": "fn main() { no_such_function() }",
    "app/examples/app.rs": program("example"),
    "app/tests/app.rs": program("integration"),
    "app/benches/speed.rs": program("bench"),
    "tool/Cargo.toml": package("my-tool", SHARED),
    "tool/src/lib.rs": '#[test]\nfn in_library() { shared::report("tool library tests") }',
    "tool/src/main.rs": program("tool"),
}

# The program prints its environment, so it gets only what finds the toolchain.
ENVIRONMENT = {name: os.environ[name] for name in ("HOME", "CARGO_HOME", "RUSTUP_HOME") if name in os.environ}
ENVIRONMENT["PATH"] = f"{BUILD}:{os.environ['PATH']}"


def write_workspace(root):
    for name, text in FILES.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    return write_workspace(tmp_path_factory.mktemp("cargo") / "a b")


def cargo(folder, *arguments, status=0, env={}, **options):
    return run("cargo", *arguments, cwd=folder, env={**ENVIRONMENT, **env}, status=status, **options)


def facts(result):
    return dict(line.split("=", 1) for line in result.stdout.splitlines() if "=" in line)


def test_line_tables_and_symbols_need_no_edit(workspace):
    cargo(workspace, "dowse", "-o", "app.folded")
    assert re.search(r";_start;.*;shared::report;shared::stir_\[i\]", (workspace / "app.folded").read_text())
    assert all((workspace / name).read_text() == text for name, text in FILES.items())


@pytest.mark.parametrize("folder, options, who", [
    (".", [], "app"),
    (".", ["-p", "my-tool"], "tool"),
    ("tool/src", [], "tool"),
    (".", ["--manifest-path", "tool/Cargo.toml"], "tool"),
    (".", ["--example", "app"], "example"),
])
def test_target_and_environment_are_those_of_cargo_run(workspace, folder, options, who):
    tuned = ["--profile", "tuned", *options, "--", "x y", "", '"', "--bin"]
    expected = facts(cargo(workspace / folder, "run", *tuned))
    profiled = cargo(workspace / folder, "dowse", *tuned)
    assert "Compiling" not in profiled.stderr, "a profile that has debug information is used as it was built"
    actual = facts(profiled)
    # rustup counts its own nesting, and puts its folders on these paths again at each level.
    for result in (expected, actual):
        result.pop("$RUST_RECURSION_COUNT", None)
        result.pop("$RUSTUP_TOOLCHAIN_SOURCE", None)
        for name in ("$PATH", "$LD_LIBRARY_PATH"):
            result[name] = set(json.loads(result[name]).split(":")) - {str(Path.home() / ".cargo/bin")}
    assert actual == expected
    assert (actual["who"], actual["$FROM_CONFIG"]) == (who, '"a b"')
    assert (workspace / folder / "flamegraph.svg").exists()


def test_the_executable_is_the_one_that_cargo_reports(workspace):
    options = ["--test", "app", "--profile", "tuned"]
    messages = cargo(workspace, "test", "--no-run", "--message-format=json", *options).stdout
    [executable] = [message["executable"] for message in map(json.loads, messages.splitlines())
                    if message.get("target", {}).get("kind") == ["test"]]
    shutil.copy("/bin/false", Path(executable).with_name("app-ffffffffffffffff"))
    assert facts(cargo(workspace, "dowse", *options, "--", "--nocapture"))["exe"] == executable


@pytest.mark.parametrize("options, who, package_folder", [
    (["--test", "app"], "integration tests", "app"),
    (["--unit-test", "app"], "app tests", "app"),
    (["--unit-test", "-p", "shared"], "library tests", "shared"),
    (["-pmy-tool", "--unit-test=my-tool", "--unit-test-kind", "lib"], "tool library tests", "tool"),
    (["--bench", "speed"], "bench", "app"),
])
def test_tests_run_in_their_package_and_the_graph_stays_here(workspace, options, who, package_folder):
    (workspace / "flamegraph.svg").unlink(missing_ok=True)
    result = cargo(workspace, "dowse", *options, "--", "--nocapture")
    assert (facts(result)["who"], facts(result)["folder"]) == (who, str(workspace / package_folder))
    assert "no test" not in result.stderr and (workspace / "flamegraph.svg").exists()


def test_a_benchmark_gets_its_flag_once_and_runs_once(workspace):
    result = cargo(workspace, "dowse", "--bench", "speed", "--", "--bench", "fast")
    assert facts(result)["arguments"] == '["--bench", "fast"]' and result.stdout.count("who=") == 1


@pytest.mark.parametrize("arguments", [["misspelt"], ["--quiet", "misspelt"]])
def test_a_filter_that_matches_nothing_is_a_warning(workspace, arguments):
    # The harness may end before its first sample, which is an error of its own.
    result = cargo(workspace, "dowse", "--test", "app", "--", *arguments, status=None)
    assert "no test matches the filter" in result.stderr and "running 0 tests" in result.stdout


@pytest.mark.parametrize("target", [[], ["--test", "app"]])
def test_a_folder_of_ones_own(workspace, target):
    result = cargo(workspace, "dowse", *target, "--cwd", "tool", "--color", "never", "--", "--nocapture")
    assert facts(result)["folder"] == str(workspace / "tool")


def test_features_and_the_dev_profile(workspace):
    usual = facts(cargo(workspace, "dowse", "-r"))
    changed = facts(cargo(workspace, "dowse", "--dev", "--no-default-features", "-f", "extra"))
    assert [(result["features"], result["checks"]) for result in (usual, changed)] == [("true false", "false"),
                                                                                       ("false true", "true")]


def test_target_and_frame_pointers(workspace):
    host = cargo(workspace, "-vV").stdout.split("host: ")[1].split()[0]
    result = cargo(workspace, "dowse", "--target", host, "--frame-pointers", "--config", "term.verbose=true",
                   env={"RUSTFLAGS": "--cfg mine"})
    assert facts(result)["exe"] == str(workspace / "target" / host / "release/app")
    configured = cargo(workspace, "dowse", "--config", f"build.target='{host}'")
    assert facts(configured)["exe"] == facts(result)["exe"]
    assert "--cfg mine -Cforce-frame-pointers=yes" in result.stderr


@pytest.mark.parametrize("options, variable, levels", [
    ([], None, ["1"]),
    (["--title", "--async"], None, ["1"]),
    (["--profile", "limited"], None, []),
    ([], "0", []),
    (["--async"], None, ["2"]),
    (["async"], None, ["2"]),
    (["latency", "app::main"], None, ["2"]),
    (["--async", "--profile", "limited"], None, ["2"]),
    (["--async"], "1", ["2"]),
    (["--async", "--profile", "tuned"], None, []),
    (["--async", "--dev"], None, []),
    (["--async"], "true", []),
])
def test_debug_information_is_raised_only_to_what_is_needed(workspace, options, variable, levels):
    result = cargo(workspace, "dowse", *options, "-v", "--bin", "absent", status=1,
                   env={"CARGO_PROFILE_RELEASE_DEBUG": variable} if variable else {})
    assert "running cargo run" in result.stderr and re.findall(r"profile\.\w+\.debug=(\d)", result.stderr) == levels


def test_a_runner_of_the_user_does_not_get_in_the_way(workspace):
    result = cargo(workspace, "dowse", "--config", "target.'cfg(unix)'.runner='false'")
    assert facts(result)["who"] == "app"


def test_streams_and_status_are_the_programs_and_other_options_are_flames(workspace):
    result = cargo(workspace, "dowse", "--title", "--bin", "-b", "status", "-F", "2000", input="piped\n", status=3)
    assert result.stdout.startswith("piped\n\nwho=status")
    assert ">--bin</text>" in (workspace / "flamegraph.svg").read_text()


def test_it_may_be_installed_in_a_folder_with_a_space(workspace):
    (workspace / "cargo-dowse").symlink_to(DOWSE)
    assert facts(run("./cargo-dowse", cwd=workspace, env=ENVIRONMENT, status=0))["who"] == "app"


@pytest.mark.parametrize("options, status, message", [
    (["--example", "broken"], 1, "no_such_function"),
    (["--bin", "absent"], 1, "no bin target named `absent`"),
    (["--unit-test"], 1, "-p app --unit-test status --unit-test-kind bin"),
    (["--unit-test", "-p", "absent"], 1, "the package 'absent'"),
    (["--bin", "app", "--example", "app"], 2, "give only one of"),
    (["--dev", "--release"], 2, "--dev cannot go with --release"),
    (["--bin"], 2, "--bin needs a value"),
    (["input.txt"], 2, "arguments go after --"),
    (["alocs"], 2, "did you mean `cargo dowse allocs`?"),
    (["--bin", "app", "io"], 2, "the tool's name comes first"),
    (["io", "input.txt"], 2, "arguments go after --"),
    (["calls", "-f"], 2, "-f, which is cargo's --features, needs a value"),
    (["calls", "--example", "broken", "--flow", "--time"], 2, "cannot be combined"),
    (["io", "--example", "broken", "--all"], 2, "--all is only for `dowse io`"),
    (["io", "--example", "broken", "--pid", "1"], 2, "--pid is only for `dowse io`"),
    (["--example", "broken", "--titel", "x"], 2, "did you mean --title"),
    (["--example", "broken", "-o", "out.png"], 2, "which format to write"),
    (["--example", "broken", "--flamechart", "--reverse"], 2, "cannot be used together"),
    (["--example", "broken", "--sampler", "pref"], 2, "no sampler called"),
    (["--example", "broken", "--perfdata", "x"], 2, "only for `dowse flame`"),
])
def test_errors(workspace, options, status, message):
    result = cargo(workspace, "dowse", *options, status=status)
    assert message in result.stderr and not result.stdout


@needs_bpf
def test_a_tool_takes_its_operands_and_options_among_cargos(workspace):
    result = cargo(workspace, "dowse", "calls", "-p", "app", "shared::report", "-o", "calls.txt", "--test", "app",
                   "-x", "strsize=100", "--", "--nocapture")
    assert (facts(result)["who"], facts(result)["folder"]) == ("integration tests", str(workspace / "app"))
    assert re.findall(r"(\d+) .*`(.*)", (workspace / "calls.txt").read_text()) == [("1", "shared::report")]


@needs_bpf
def test_a_tool_with_stacks_draws_them(workspace):
    cargo(workspace, "dowse", "allocs", "-b", "status", "-o", "allocs.folded", status=3)
    assert ";shared::report;" in (workspace / "allocs.folded").read_text()


@needs_bpf
def test_a_tool_without_a_script_starts_the_program_where_cargo_would(workspace):
    result = cargo(workspace, "dowse", "offcpu", "--test", "app", "--", "--nocapture")
    assert facts(result)["folder"] == str(workspace / "app")


def test_every_tool_has_a_help_and_shows_its_script_without_a_build(tmp_path):
    names = re.findall(r"(?m)^  (\w+)  ", dowse("--help").stdout.split("Subcommands:")[1].split("\n\n")[0])
    for name in set(names) - {"flame", "convert", "doctor"}:
        text = run(BUILD / "cargo-dowse", "dowse", name, "--help", status=0).stdout
        assert text.startswith(f"Usage: cargo dowse {name} ") and "-p, --package" in text and "--duration" in text
        assert "--pid" not in text and "-f, --children" not in text
    assert cargo(tmp_path, "dowse", "execs", "--show").stdout == dowse("execs", "--show").stdout


def test_outside_a_workspace_and_without_cargo(tmp_path):
    assert "could not find `Cargo.toml`" in cargo(tmp_path, "dowse", status=1).stderr
    assert "cannot run cargo" in run(BUILD / "cargo-dowse", env={"PATH": str(tmp_path)}, status=1).stderr
    assert "--unit-test" in cargo(tmp_path, "dowse", "--help").stdout


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to stand in for sudo")
def test_under_sudo_nothing_becomes_roots():
    user = pwd.getpwnam("nobody")
    with tempfile.TemporaryDirectory() as folder:
        root = write_workspace(Path(folder))
        shutil.copy(DOWSE, root / "cargo-dowse")
        for path in (root, *root.rglob("*")):
            os.chown(path, user.pw_uid, user.pw_gid)
        sudo = {"PATH": "/usr/bin:/bin", "HOME": "/root", "SUDO_UID": str(user.pw_uid), "SUDO_GID": str(user.pw_gid)}
        assert facts(run(root / "cargo-dowse", "dowse", cwd=root, env=sudo, status=0))["who"] == "app"
        assert (root / "target/release/app").exists() and (root / "flamegraph.svg").exists()
        assert {path.lstat().st_uid for path in root.rglob("*")} == {user.pw_uid}
