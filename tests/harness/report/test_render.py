import json

import pytest

from bpfspill.report.document import Heading, Listing, Paragraph, Report, Table
from bpfspill.report.render import render

NASTY = "<script>x</script> | *a* [b](c) `d` \x1b[31m & @someone"
PARTS = [Heading(NASTY), Paragraph(NASTY), Table([NASTY, "n"], [[NASTY, 7]])]


def rendered(format_name, parts=PARTS):
    return render(
        Report(NASTY, {"results": iter([{"name": NASTY}]), "empty": []}, parts), format_name
    )


def test_json_streams_iterators_as_lists():
    assert json.loads(rendered("json")) == {"format": 1, "results": [{"name": NASTY}], "empty": []}


@pytest.mark.parametrize("format_name", ["table", "markdown", "html"])
def test_control_characters_are_spelled_out(format_name):
    assert "\x1b" not in rendered(format_name)


def test_html_keeps_text_as_text():
    page = rendered("html", [*PARTS, Listing(NASTY)])
    assert "<script>" not in page
    assert page.count("&lt;script&gt;") == 8


def test_markdown_keeps_text_as_text():
    text = rendered("markdown")
    assert text.count(r"&lt;script&gt;x&lt;/script&gt; \| \*a\* \[b\](c) \`d\`") == 4
    assert "@someone" not in text


def test_a_listing_cannot_close_its_own_fence():
    assert rendered("markdown", [Listing("a\n```\nb")]) == "````\na\n```\nb\n````\n"
