import os
import shutil

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright

from potluck.wire import Provenance
from support.environment import need
from support.toy_plugin import toy

HOSTILE = '<script>document.title="owned"</script><img src=x onerror=alert(1)>'
LONG = "Project.Algebra.Order." + "very_long_name_" * 8 + "α'"
PAGES = ["", "units", "leaders", "join", *(f"units/{u}" for u in ("root", "cap", "patch", LONG))]


@pytest.fixture
def site(engine, ada, bo):
    engine.configure(project_name="Prime Gaps", licence="CC0-1.0", contact="Write to the operator.")
    statement = "theorem root (n : ℕ) : ∑ i ∈ range n, (2 * i + 1) = n ^ 2 := by\n  sorry"
    engine.add(
        toy("lemma"),
        toy("root", statement=statement, difficulty=5, deps=["lemma"]),
        toy("cap", tier="SCORED"),
        toy("patch", hidden={"secret": "tell-nobody"}),
        toy("vote", tier="CONSENSUS"),
        toy(LONG, statement=HOSTILE),
    )
    stranger = engine.volunteer(HOSTILE[:50], HOSTILE)
    stranger.release(stranger.lease(LONG), lessons=[HOSTILE])
    stranger.model += " again"
    stranger.solve(LONG, reason=HOSTILE)
    ada.solve("lemma", provenance=Provenance(model="m", tokens=1200, usd=0.04))
    ada.solve("root", children=["base", "step"])
    bo.solve("step", children=["algebra"])
    for score, volunteer in zip((9, 16, 18, 20), (ada, bo) * 2, strict=True):
        engine.wait(3600)
        volunteer.solve("cap", score=score)
    bo.solve("base")
    engine.wait(1800)
    engine.configure(approve_unread=True)
    bo.solve("patch", secret="tell-nobody", needs_approval=True, reason="validators passed")
    ada.solve("vote", key="k", reason="my-answer")
    engine.add(*(toy(f"filler{n}") for n in range(60)))
    engine.wait(3600)
    with engine.serving(slots=0) as url:
        yield url


def test_pages_show_results_but_no_open_vote_and_no_markup(site):
    with httpx.Client(base_url=site) as http:
        pages = {path: http.get(path) for path in [*PAGES, "units/vote"]}
        assert all(p.status_code == 200 and "<script" not in p.text for p in pages.values())
        assert "validators passed" in pages["units/patch"].text
        assert "Do not compile or run it" in pages["units/patch"].text
        assert "my-answer" not in pages["units/vote"].text
        assert "$0.040 a result" in pages["join"].text and " MB" in pages["join"].text
        assert http.get("units/%00").status_code == 404
        assert "No unit matches" in http.get("units", params={"q": "%", "after": "9" * 99}).text
        assert "/units/root" in http.get("units", params={"q": "RANGE N"}).text


def test_a_private_project_shows_its_work_only_to_its_volunteers(engine, site, ada):
    engine.configure(private=True)
    with httpx.Client(base_url=site) as http:
        assert [path for path in PAGES if http.get(path).status_code != 401] == ["join"]
        assert http.get("units/root", auth=("", "wrong")).status_code == 401
        assert http.get("units/root", auth=("", ada.token)).status_code == 200


@pytest.mark.parametrize("address", ["sqlite"], indirect=True)
def test_the_site_works_in_chromium_at_desktop_and_phone_width(site):
    need(shutil.which("chromium"), "Chromium")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        trouble = []
        page.on("console", lambda message: trouble.append(message.text))
        page.on("request", lambda r: r.url.startswith(site) or trouble.append(r.url))
        for width in (1280, 360):
            page.set_viewport_size({"width": width, "height": 700})
            for number, path in enumerate(PAGES):
                page.goto(f"{site}/{path}")
                assert page.evaluate("document.documentElement.scrollWidth") <= width, path
                if folder := os.environ.get("POTLUCK_TEST_SCREENSHOTS"):
                    page.screenshot(path=f"{folder}/{width}-{number}.png", full_page=True)
        expect(page.locator("pre").first).to_have_text(HOSTILE)
        page.get_by_role("link", name="Units").click()
        page.get_by_role("link", name="Next page").click()
        expect(page.get_by_role("link", name="filler59")).to_be_visible()
        page.get_by_label("Search").fill("range n")
        page.get_by_role("button", name="Search").click()
        page.get_by_role("link", name="root").click()
        expect(page.get_by_role("heading", name="Conditional result")).to_be_visible()
        page.locator(".graph a", has_text="algebra").click()
        expect(page.locator("h1")).to_have_text("algebra")
        page.goto(f"{site}/units/cap")
        expect(page.get_by_role("img", name="Best score over time")).to_be_visible()
        assert not trouble
