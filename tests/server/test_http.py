import asyncio
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from potluck.wire import API, Leases, Receipt, Receipts, Release, Renewal, Signup, Uploads
from potluck_server import operating, waiting
from potluck_server.gatekeeper import RateLimit
from support.engine import upload_for
from support.programs import wait_for
from support.toy_plugin import toy

one_database = pytest.mark.parametrize("address", ["sqlite"], indirect=True)


@pytest.fixture
def url(engine):
    with engine.serving() as url:
        yield url


def ask(volunteer, **wanted):
    response = volunteer.post("/leases", volunteer.request(**wanted))
    return Leases.model_validate_json(response.content)


def upload(volunteer, lease, **said):
    response = volunteer.post("/results", upload_for(lease, **said))
    return Receipt.model_validate_json(response.content)


def test_a_volunteer_leases_renews_releases_and_uploads(engine, url, ada):
    engine.configure(licence="MIT")
    engine.add(*map(toy, "abcd"))
    project = httpx.get(f"{url}{API}/project").json()
    assert (project["licence"], project["pins"]) == ("MIT", {"toy": [engine.digest]})
    a, b, c, d = ask(ada, count=4, model="with \0 in it").leases
    assert ada.post("/renewals", Renewal(leases=[a.id, "gone"])).json() == {"leases": [a.id]}
    assert ada.post("/releases", Release(lease=a.id, tried=True)).status_code == 204
    assert (
        upload(ada, b) == upload(ada, b) == Receipt(standing="accepted", outcome="solved", credit=1)
    )
    batch = Uploads(uploads=[upload_for(c, answer="wrong"), upload_for(d), upload_for(b)])
    receipts = Receipts.model_validate_json(ada.post("/results/batch", batch).content).receipts
    assert [each.standing for each in receipts] == ["refused", "accepted", "accepted"]
    assert ada.http.get("/me").json() == {"name": "ada", "credit": 2, "results": 2, "reputation": 0}
    assert 'potluck_units{state="solved"} 2' in httpx.get(f"{url}/metrics").text


def test_metrics_show_a_job_that_keeps_failing(engine, ada):
    engine.add(toy("a"))
    engine.plugins.get("toy").broken = True
    ada.solve("a")
    with engine.serving(slots=0) as url:
        assert "potluck_jobs_failing 1" in httpx.get(f"{url}/metrics").text
        assert httpx.get(f"{url}/healthz").json() == {"status": "ok"}


def test_waiting_volunteers_each_get_new_work_and_one_who_left_gets_none(engine, url, ada, bo):
    engine.add(toy("first"))
    ada.solve("first")
    body = ada.request(wait_seconds=60).model_dump_json()
    with pytest.raises(httpx.ReadTimeout):
        ada.http.post("/leases", content=body, timeout=0.2)
    with ThreadPoolExecutor(4) as pool:
        idle = [pool.submit(ask, bo, wait_seconds=60) for _ in range(4)]
        time.sleep(0.2)
        assert not any(each.done() for each in idle)
        engine.add(*map(toy, "abcd"))
        assert sorted(each.result().leases[0].unit.id for each in idle) == list("abcd")
    assert ask(bo, wait_seconds=0.1).busy


@one_database
def test_one_volunteers_slow_uploads_hold_up_nobody_else(engine, url, ada, bo, tmp_path):
    engine.add(*(toy(f"u{n}") for n in range(9)))
    flood = [upload_for(each, wait_for=str(tmp_path / "go")) for each in ask(ada, count=8).leases]
    with ThreadPoolExecutor(8) as pool:
        stuck = [pool.submit(ada.post, "/results", each) for each in flood]
        try:
            wait_for(lambda: list(tmp_path.glob("go.*")))
            assert upload(bo, ask(bo).leases[0]).standing == "accepted"
            assert not any(each.done() for each in stuck)
        finally:
            (tmp_path / "go").touch()
    assert engine.credits() == {"ada": 8, "bo": 1}


def test_one_volunteers_costly_searches_hold_up_nobody_else(monkeypatch):
    monkeypatch.setattr(waiting, "MAX_REST_SECONDS", 10**6)
    searched = []

    async def flood():
        held_open = waiting.Waiting()

        def search(volunteer, wasted_seconds):
            async def ask():
                searched.append(volunteer)
                return waiting.Search(Leases(leases=()), wasted_seconds)

            return held_open.for_work(volunteer, "any profile", 0, ask)

        costly = [asyncio.create_task(search(1, 1000)) for _ in range(20)]
        await costly[0]
        await asyncio.gather(*(search(2, 0) for _ in range(20)))

    asyncio.run(flood())
    assert searched == [1] + [2] * 20


@one_database
def test_bad_requests_get_plain_refusals(engine, url, ada, bo):
    engine.configure(oldest_client="0.2", max_upload_mb=0.01)
    assert httpx.post(f"{url}{API}/leases").status_code == 401
    assert ada.http.get("/me", headers={"User-Agent": "potluck/0.1.9"}).status_code == 426
    assert ada.http.get("/me", headers={"User-Agent": "potluck/0.10.0"}).status_code == 200
    for body in (b"{", b"\xff", b'{"images": {}, "cores": NaN}', b"[" * 10**4, b'"\\ud800"'):
        assert ada.http.post("/leases", content=body).status_code == 422
    assert "count" in ada.http.post("/leases", json={"images": {}, "count": 0}).json()["detail"]
    assert ada.http.post("/results", content=iter([b" " * 20000])).status_code == 413
    with socket.create_connection(("127.0.0.1", httpx.URL(url).port)) as connection:
        head = f"POST {API}/results HTTP/1.1\r\nAuthorization: Bearer {ada.token}\r\n"
        connection.sendall(f"{head}Host: x\r\nContent-Length: {10**12}\r\n\r\n".encode())
        assert b" 413 " in connection.recv(100)

    engine.configure(requests_per_second=0.01)
    limited = [ada.http.get("/me") for _ in range(2)][-1]
    assert limited.status_code == 429 and int(limited.headers["Retry-After"]) > 0
    assert bo.http.get("/me").status_code == 200
    engine.write(operating.revoke, "bo")
    wait_for(lambda: bo.http.get("/me").status_code == 401)


def test_a_rate_limit_allows_a_burst_and_then_its_rate():
    now = 0
    limit = RateLimit(lambda: now)
    assert sum(not limit.wait("a", 2, 5) for _ in range(100)) == 11
    now = 3
    assert sum(not limit.wait("a", 2, 5) for _ in range(100)) == 6


def test_sign_up_is_closed_by_default_and_limited_when_open(engine, url):
    def sign_up(name, letter):
        body = Signup(name=name, token=letter * 40).model_dump()
        return httpx.post(f"{url}{API}/volunteers", json=body, verify=False).status_code

    assert sign_up("eve", "a") == 403
    engine.configure(open_signup=True, signups_per_hour=4)
    assert [sign_up("eve", "a"), sign_up("eve", "a")] == [200, 200]
    assert [sign_up("ＥＶＥ", "b"), sign_up("\x1b[2J", "b")] == [409, 409]
    assert [sign_up("fay", "b"), sign_up("gus", "c")] == [200, 429]
    assert "a" * 40 not in str(engine.read(lambda db: db.all("SELECT * FROM volunteers")))


def test_schemathesis_finds_no_server_error(engine, url, ada, tmp_path):
    engine.configure(requests_per_second=10**6, open_signup=True, signups_per_hour=10**9)
    engine.add(*(toy(f"u{n}") for n in range(20)))
    checks = "not_a_server_error,status_code_conformance,response_schema_conformance"
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{url}/openapi.json"]
    options = ["--checks", checks, "--seed", "1", "--max-examples", "15", "--phases", "fuzzing"]
    token = ["--header", f"Authorization: Bearer {ada.token}"]
    run = subprocess.run([*command, *options, *token], cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0 and "Tested: 10" in run.stdout, run.stdout + run.stderr
