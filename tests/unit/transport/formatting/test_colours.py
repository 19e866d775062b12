"""Escapes that set a style become classes, and no other escape does anything."""

import pytest

from purrallel.transport.console.rendering import render_colours
from purrallel.transport.formatting.colours import parse_spans


@pytest.mark.parametrize(
    ("codes", "style"),
    [
        ("32", "fg2"),
        ("01;91;44", "bg4 bold fg1"),
        ("31;32", "fg2"),
        ("1;31;22", "fg1"),
        ("1;31;39", "bold"),
        ("31;", ""),
        ("", ""),
        ("38;5;9;1", "bold fg1"),
        ("38;5;34", "fg2"),
        ("38;5;240", "fg0"),
        ("38;2;250;200;0", "fg3"),
        ("48:2::0:0:255", "bg4"),
        ("38", "fg7"),
        ("5;7;8;999", ""),
    ],
)
def test_a_style_is_read(codes, style):
    assert parse_spans(f"\x1b[{codes}mx") == ([(style, "x")], style)


def test_only_known_classes_are_carried_on():
    assert parse_spans("x", 'fg2 primary "><b')[0] == [("fg2", "x")]


def test_markup_and_other_escapes_stay_text():
    html = render_colours("<i>\x1b[31m<b>\x1b[2J\x1b[0m\u202e")

    assert html == r'&lt;i&gt;<span class="fg1">&lt;b&gt;\x1b[2J</span>\u202e'
