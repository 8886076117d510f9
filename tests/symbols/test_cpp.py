"""C++ names as today's compilers write them."""
import re

import pytest
from naming import HERE, chains, functions
from support import dowse, needs_bpf, run

TEMPLATES = {"shop::by_concept<int>", "shop::by_clause<int>", "shop::by_default<int, 0>"}


def build(folder, compiler, *flags):
    run(compiler, "-std=c++20", "-O2", "-g", *flags, HERE / "subject.cpp", "-o", "subject", cwd=folder, status=0)
    return folder / "subject"


@pytest.mark.parametrize("compiler, flags, apart, within", [
    ("g++", [], "{lambda(long)#1}", "{lambda}"), ("g++", ["-gsplit-dwarf"], "{lambda(long)#1}", "{lambda}"),
    ("g++", ["-flto", "-fno-ipa-cp"], "{lambda(long)#1}", "{lambda}"), ("clang++-19", [], "$_1", "$_0"),
])
def test_names_have_their_scopes_and_no_parameters(tmp_path, compiler, flags, apart, within):
    program = build(tmp_path, compiler, *flags)
    spans = [span for name, span in functions(program).items() if "shop" in name]
    found = chains(program, [address for span in spans for address in span])
    inlined = f"shop::checkout;shop::checkout::{within}::operator()"
    assert found | {inlined} == TEMPLATES | {"shop::checkout", f"shop::checkout::{apart}::operator()", inlined,
                                             f"{inlined};shop::(anonymous namespace)::Scale::weigh"}


@needs_bpf
def test_calls_finds_constrained_templates(tmp_path):
    result = dowse("calls", "shop::by_*", "--", build(tmp_path, "clang++-19"), status=0)
    assert sorted(re.findall(r"^ *(\d+) +subject`(.*)$", result.stdout, re.MULTILINE)) == [
        ("1", name) for name in sorted(TEMPLATES)]
