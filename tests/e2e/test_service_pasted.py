"""Settings with characters that cannot be seen, as pasted from a web page."""

import pytest

CASES = {
    "no-break-space": ("event_rate =\u00a010;", ":2: syntax error: event_rate =<U+00A0>10;"),
    "zero-width": ("\u200bwatch = true;", ":2: syntax error: <U+200B>watch = true;"),
    "curly-quotes": ("idle = \u201cpoll\u201d;", ":2: syntax error: idle = <U+201C>poll<U+201D>;"),
    "one-curly-quote": ('idle = "poll\u201d;', 'this line: idle = "poll<U+201D>;'),
    "latin-1": ("watch =\udca0true;", ":2: syntax error: watch =<0xA0>true;"),
    "include": ('@include\u00a0"part.conf"', 'in quotes: @include<U+00A0>"part.conf"'),
    "included": ('@include "part.conf"', "part.conf:1: syntax error: watch<U+00A0>= true;"),
    "in-a-value": ('idle = "poll\u00a0";', '"poll<U+00A0>"'),
    "long-line": ("flush_us = 1;" + " " * 3000 + "watch =\u00a0true;", " watch =<U+00A0>true;"),
}


@pytest.mark.parametrize("case", CASES)
def test_error_shows_the_line_with_the_character_spelled_out(service, gpucap, case):
    line, expected = CASES[case]
    (service.folder / "part.conf").write_text("watch\u00a0= true;\n", encoding="utf-8")
    service.save(f"# pasted\n{line}\n".encode(errors="surrogateescape"))
    run = gpucap.run_exactly("-c", service.path, "--check", program="gpucapd", status=2)
    assert expected in run.stderr
