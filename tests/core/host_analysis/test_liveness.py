"""Stubs keep the flags only where they cross a transfer: to keep them everywhere would double their cost."""

import platform

import pytest

from support.harness.host_graph import output

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="the analysis is of x86-64")


@pytest.fixture
def kept(build, build_dir):
    return lambda command: {
        *output(build_dir / "tests" / "host_liveness", build("flags.S", command)).splitlines()
    }


def test_a_cold_case_and_a_call_that_never_returns_cost_the_rest_nothing(kept):
    assert kept("gcc -no-pie") == {"jump in compare", "start of compare.cold", "call in guarded"}


def test_handlers_that_pass_flags_through_pointers_keep_them(kept):
    assert {"every indirect call", "start of handler", "jump in handler"} <= kept("gcc -no-pie -DHANDLERS")
