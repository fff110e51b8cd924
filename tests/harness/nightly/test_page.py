"""The night's page in a real browser."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from bpfcorpus import Entry
from bpfspill.nightly.api import nightly

BROWSER = shutil.which("chromium") or shutil.which("google-chrome")
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


@pytest.mark.skipif(not BROWSER, reason="needs chromium or google-chrome on PATH")
def test_the_page_works_offline_in_light_and_dark(tmp_path):
    entry = Entry("memcpy:40:ptr1:global4", "", cpus=("v3",), fault="scatter spill")
    planted = str(tmp_path / "<img src=x onerror=alert(1)>")
    options = {"cpu": "v3", "fix": "none", "seconds": 0, "sweep": "memcpy:24..64/8:ptr1:global4"}
    nightly(tmp_path, llvm=["9", "22", planted], corpus=[entry], **options)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=BROWSER, args=QUIET)
        page = browser.new_context(offline=True).new_page()
        requests, errors = [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.goto((tmp_path / "index.html").as_uri())

        headings = page.locator("h2").all_inner_texts()
        assert headings[0] == "Since the last run"
        assert headings[1] == f"infrastructure on {planted}: unavailable"
        assert headings[2:] == [
            "Known faults by release",
            "The model's accuracy",
            "Heat maps",
            "Trend",
        ]
        assert page.locator(".matrix td").all_inner_texts() == ["no", "yes"]

        page.locator(".matrix a.yes").click()
        expect(page.locator("#command")).to_contain_text(
            "check memcpy:40:ptr1:global4 --llvm 22.1.0"
        )
        expect(page.locator("#schedule")).to_contain_text("LDW32 %1, 36")
        page.keyboard.press("Escape")
        page.locator("details[open] svg a").last.click()
        expect(page.locator("#command")).to_contain_text("memcpy:64:ptr1:global4")

        papers = set()
        for scheme in ("light", "dark"):
            page.emulate_media(color_scheme=scheme)
            papers.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
        assert len(papers) == 2
        assert errors == []
        assert [url for url in requests if not url.startswith("blob:")] == [
            page.url.partition("#")[0]
        ]
