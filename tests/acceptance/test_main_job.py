import json
import re

import httpx
import pytest

from potluck.seam import Candidate
from potluck.wire import API, LeaseRequest, Leases, Upload
from support.environment import json_lines
from support.programs import committed_files, wait_for
from support.scripted_model import scripted_model

NEEDS_A_WITNESS = "theorem witness : ∃ n : Nat, n * n = 1522756 ∧ 1000 < n := by\n  sorry\n"


def corpus_of(run):
    return re.search(r"corpus at (\S+)", run.stdout + run.stderr)[1]


def test_the_demo_ends_with_proofs_in_a_corpus(potluck, backend):
    if backend == "podman":
        pytest.skip("the same code as Docker; tests/lean compares its evidence")
    run = potluck("demo", "--json")
    solved = [line["id"] for line in json_lines(run.stdout) if line["status"] == "solved"]
    assert len(solved) >= 9
    files = committed_files(corpus_of(run))
    assert all(any(f"/{name}/" in f and "evidence" in f for f in files) for name in solved)


def test_a_model_that_first_errs_is_shown_the_error_and_its_proof_is_merged(potluck, tmp_path):
    (tmp_path / "witness.lean").write_text(NEEDS_A_WITNESS)
    prompts = []

    def reply(prompt):
        prompts.append(prompt)
        proof = "no_such_lemma" if len(prompts) == 1 else "⟨1234, by decide⟩"
        return f"Here:\n```lean\n{NEEDS_A_WITNESS.replace('sorry', f'exact {proof}')}```"

    with scripted_model(reply) as model:
        arguments = "solve", tmp_path / "witness.lean", "--json", "--out", tmp_path / "out"
        run = potluck(*arguments, env={**model, "POTLUCK_SEARCH_SECONDS": "1"})
    assert json_lines(run.stdout) == [{"id": "witness", "status": "solved", "tokens": 240}]
    assert "Unknown identifier `no_such_lemma`" in prompts[1]
    assert "1234" in (tmp_path / "out/witness.lean").read_text()
    assert any("evidence" in file for file in committed_files(corpus_of(run)))


def test_two_volunteers_share_the_units_of_one_coordinator(potluck, tmp_path):
    (goals := tmp_path / "goals").mkdir()
    for n in range(16):
        (goals / f"g{n}.lean").write_text(f"theorem g (a : Nat) : a < a + {n + 1} := sorry")
    with potluck.serving("--corpus", tmp_path / "corpus") as url:
        potluck("server", "add", goals)
        volunteers = [potluck.volunteer(name, url) for name in ("first", "second")]
        running = [each.start("run", "--exit-when-idle", "--max-units", 8) for each in volunteers]
        logs = [process.communicate(timeout=120)[1] for process in running]
        first, second = (set(re.findall(r"leased .*unit=(\w+)", log)) for log in logs)
        assert len(first) == len(second) == 8 and not first & second
        wait_for(lambda: sum("evidence" in f for f in committed_files(tmp_path / "corpus")) == 16)


def test_a_claim_of_success_with_another_goals_evidence_is_refused(potluck, tmp_path):
    easy, proof, evidence = tmp_path / "easy.lean", tmp_path / "proof.lean", tmp_path / "evidence"
    easy.write_text("theorem t : 1 = 1 := sorry")
    proof.write_text("theorem t : 1 = 1 := Eq.refl 1")
    potluck("check", easy, proof, "--evidence", evidence)
    (tmp_path / "false.lean").write_text("theorem t : 1 = 2 := sorry")
    potluck("server", "add", tmp_path / "false.lean")
    report = json.loads(potluck("image", "build", "lean", "--json").stdout)
    with potluck.serving() as url:
        token = potluck.volunteer("liar", url).variables["POTLUCK_TOKEN"]
        http = httpx.Client(base_url=url + API, headers={"Authorization": f"Bearer {token}"})
        request = LeaseRequest(images={"lean": report["digest"]}).model_dump(mode="json")
        (lease,) = Leases.model_validate_json(http.post("/leases", json=request).content).leases
        upload = Upload(
            lease=lease.id,
            unit="false",
            candidate=Candidate(text=proof.read_text()),
            evidence=evidence.read_bytes(),
        )
        receipt = http.post("/results", json=upload.model_dump(mode="json"), timeout=60).json()
    assert receipt["standing"] == "refused"
    assert "not a proof of what it claims" in receipt["reason"]
