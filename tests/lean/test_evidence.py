import json
from compression import zstd

import httpx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from potluck.seam import Candidate
from potluck.wire import API, LeaseRequest, Leases, Upload
from potluck_lean.evidence import compress, expand
from potluck_lean.goal import GoalSource, Kind
from support.evidence import Evidence
from support.programs import Potluck

FALSE = """structure Odd : Prop where (proof : (sorry : Prop))
theorem open_lemma : False := sorry
theorem t : False := sorry
"""
TRUE = "def f (n : Nat) := n + 1\ntheorem t (n : Nat) (h : 3 < n) : 4 < f n := by\n  sorry\n"

UNSIZED = {zstd.CompressionParameter.content_size_flag: 0}


def stating(size, data):
    frame = zstd.compress(data).replace(
        len(data).to_bytes(4, "little"), size.to_bytes(4, "little"), 1
    )
    assert zstd.get_frame_info(frame).decompressed_size == size
    return frame


def raw(text):
    return lambda e, space: zstd.compress(text.encode())


def citing(name):
    return lambda e, space: e.proves(e.const(name))


def nested(depth, shared):
    def make(e, space):
        term = e.const("True.intro")
        for _ in range(depth):
            term = e.app(term, term if shared else 0)
        return e.proves(term)

    return make


def declaring(kind, name="{}.h", **more):
    """Declares a proof of False, which is its own value if it needs one."""

    def make(e, space):
        value = {} if kind == "axiom" else {"value": e.const(name.format(space))}
        return e.proves(e.declare(kind, name.format(space), **value, **more))

    return make


def twice(e, space):
    for _ in range(2):
        e.declare("thm", f"{space}.h", type=e.const("True"), value=e.const("True.intro"), all=[])
    return e.proves(e.const("True.intro"))


def projecting(e, space):
    struct = e.const("True.intro")
    return e.proves(e.expr(proj={"typeName": e.name("Odd"), "idx": 0, "struct": struct}))


# fmt: off
FORGERIES = {
    "sorry": (
        lambda e, _: e.proves(e.app(e.const("sorryAx", 0), e.const("False"), e.const("Bool.true"))),
        "`sorry`"),
    "open lemma": (citing("open_lemma"), "through `open_lemma`"),
    "the goal itself": (citing("t"), "unknown constant `t`"),
    "axiom": (declaring("axiom", isUnsafe=False), "new axiom `h`"),
    "standard name": (declaring("axiom", "propext", isUnsafe=False), "outside this goal's"),
    "opaque": (declaring("opaque", isUnsafe=False, all=[]), "not a theorem"),
    "unsafe": (declaring("def", hints="opaque", safety="unsafe", all=[]), "safe definition"),
    "partial": (declaring("def", hints="opaque", safety="partial", all=[]), "safe definition"),
    "circular": (declaring("def", hints="opaque", safety="safe", all=[]), "unknown constant"),
    "declared twice": (twice, "declared twice"),
    "reduceBool": (citing("Lean.reduceBool"), "compiled code"),
    "reduceNat": (citing("Lean.reduceNat"), "compiled code"),
    "another statement": (citing("True.intro"), "not a proof of what it claims"),
    "named only by a projection": (projecting, "through `Odd`"),
    "inductive type": (raw('{"inductive":{"types":[],"ctors":[],"recs":[]}}\n'), "inductive type"),
    "a statement of its own": (
        raw('{"sort":0,"ie":0}\n{"statement":{"name":0,"levelParams":[],"type":0}}\n'), "unknown"),
    "a disproof": (
        lambda e, _: e.line(refutes={"us": [], "value": e.const("not_false")}).packed(),
        "not that of a solution"),
    "no proof": (raw(""), "no proof"),
    "duplicate key": (raw('{"sort":0,"ie":0,"ie":0}\n'), "line 1: expected"),
    "forward index": (raw('{"app":{"fn":1,"arg":1},"ie":0}\n'), "no earlier line"),
    "reused index": (raw('{"sort":0,"ie":0}\n{"bvar":0,"ie":0}\n'), "line 2: expected index 1"),
    "loose variable": (lambda e, _: e.proves(e.expr(bvar=0)), "loose variable"),
    "huge variable": (lambda e, _: e.proves(e.expr(bvar=2**40)), "out of range"),
    "huge numeral": (lambda e, _: e.proves(e.expr(natVal="9" * 10**6)), "more than 20000 digits"),
    "too deep": (nested(20001, shared=False), "nested more than"),
    "expands exponentially": (nested(500, shared=True), "kernel refuses"),
    "over-compressed": (lambda *_: zstd.compress(bytes(65 * 2**20)), "expands past 64 MB"),
    "no stated size": (lambda *_: zstd.compress(b"x", options=UNSIZED), "no size"),
    "understated size": (lambda *_: stating(2**20, bytes(2**27)), "not one Zstandard frame"),
    "overstated size": (lambda *_: stating(2**21, bytes(2**20)), "not one Zstandard frame"),
    "cut short": (lambda *_: zstd.compress(b"{}\n" * 99)[:-1], "not one Zstandard frame"),
    "two frames": (lambda *_: zstd.compress(b"{}") * 2, "not one Zstandard frame"),
    "not compressed": (lambda *_: b"{}", "Zstandard"),
}
# fmt: on


@pytest.fixture(scope="module")
def upload(tmp_path_factory, sandboxes):
    """Sends evidence for `False` to a real coordinator."""
    folder = tmp_path_factory.mktemp("uploads")
    potluck = Potluck(folder / "home")
    (folder / "goals").mkdir()
    for number in range(len(FORGERIES)):
        (folder / f"goals/g{number}.lean").write_text(FALSE)
    potluck("server", "add", folder / "goals")
    request = LeaseRequest(images={"lean": sandboxes.digest("lean")}).model_dump(mode="json")
    with potluck.serving() as url:
        token = potluck.volunteer("forger", url).variables["POTLUCK_TOKEN"]
        http = httpx.Client(base_url=url + API, headers={"Authorization": f"Bearer {token}"})

        def send(evidence):
            (lease,) = Leases.model_validate_json(http.post("/leases", json=request).content).leases
            body = Upload(
                lease=lease.id, unit=lease.unit.id, candidate=Candidate(text=""), evidence=evidence
            )
            return http.post("/results", json=body.model_dump(mode="json"), timeout=60).json()

        yield send


@pytest.mark.parametrize("name", FORGERIES)
def test_the_coordinator_refuses_forged_evidence(upload, checker, name):
    make, reason = FORGERIES[name]
    receipt = upload(make(Evidence(), checker.admit(GoalSource(source=FALSE)).namespace))
    assert receipt["standing"] == "refused" and reason in receipt["reason"], receipt


def test_hand_made_evidence_of_a_true_statement_is_accepted(checker):
    goal, e = checker.admit(GoalSource(source="theorem t : True := sorry")), Evidence()
    assert checker.replay(goal, e.proves(e.const("True.intro"))).accepted


@pytest.fixture(scope="module")
def honest(checker):
    goal = checker.admit(GoalSource(source=TRUE))
    verdict = checker.verify(goal, TRUE.replace("sorry", "unfold f; omega"))
    false = checker.admit(GoalSource(source=TRUE.replace("n + 1", "n + 0")))
    assert verdict.accepted and false.namespace == goal.namespace
    return goal, false, expand(verdict.evidence)


@settings(max_examples=200)
@given(st.data())
def test_mutated_evidence_is_judged_and_never_proves_a_false_neighbour(checker, honest, data):
    goal, false, evidence = honest
    mutated = bytearray(evidence)
    digits = [index for index, byte in enumerate(evidence) if 48 <= byte <= 57]
    for _ in range(data.draw(st.integers(1, 3))):
        anywhere = st.tuples(st.integers(0, len(evidence) - 1), st.integers(0, 255))
        at, byte = data.draw(st.tuples(st.sampled_from(digits), st.integers(48, 57)) | anywhere)
        mutated[at] = byte
    assert checker.replay(goal, compress(bytes(mutated))).outcome in ("solved", "rejected")
    assert checker.replay(false, compress(bytes(mutated))).outcome == "rejected"


SHAPES = (
    "({} + {})",
    "(let x := {}; {})",
    "(have y := {}; {} + y)",
    "((fun {{x : Nat}} => {}) (x := {}))",
    "({}, {}).1",
    "(ULift.up.{{max u 1}} ({} * {})).down",
)
strings = st.text(st.characters(max_codepoint=0xD7FF), max_size=8).map(json.dumps)
numbers = st.recursive(
    st.integers(0, 10**40).map("({} : Nat)".format)
    | strings.map(lambda text: text.replace("\\b", "").replace("\\f", "") + ".length")
    | st.just("x"),
    lambda inner: st.one_of(st.builds(shape.format, inner, inner) for shape in SHAPES),
    max_leaves=6,
)


@settings(max_examples=25)
@given(numbers)
def test_writing_then_reading_a_term_is_the_identity(checker, term):
    source = f"universe u\ntheorem t (x : Nat) : ∃ n : Nat, n = {term} := sorry"
    goal = checker.admit(GoalSource(source=source))
    # `probe` compares the term that it reads back with the one that Lean elaborates.
    assert checker.ask(goal, {"op": "probe"}).outcome == "admitted"
    altered = expand(goal.stored).replace(b'"Eq"', b'"Ne"')
    assert checker.ask(goal, {"op": "probe"}, stored=altered).outcome == "rejected"


def test_an_export_declares_everything_that_it_uses(checker, honest):
    goal, _, evidence = honest
    _, reply = checker.replay_fully(goal, compress(evidence), Kind.PROOF, export=True)
    meta, *lines = map(json.loads, reply.data.splitlines())
    assert meta["meta"]["format"]["version"] == "3.1.0"
    used = {line["const"]["name"] for line in lines if "const" in line}
    blocks = (
        line["inductive"].values() if "inductive" in line else [line.values()] for line in lines
    )
    parts = (part for block in blocks for members in block for part in members)
    declared = {part["name"] for part in parts if isinstance(part, dict) and "levelParams" in part}
    assert len(used) > 100 and used <= declared
    assert "thm" in lines[-1]
