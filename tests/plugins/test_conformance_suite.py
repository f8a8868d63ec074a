"""Every bundled plugin passes `potluck.testing`, and each kind of faulty plugin fails it."""

import itertools
from typing import ClassVar

import pytest

from potluck.seam import Candidate, CorpusChange, Outcome, Plugin, Tier, Verdict
from potluck.testing import Conformance
from potluck_capset.plugin import CapsetPlugin
from potluck_formalize.plugin import FormalizePlugin
from potluck_identity.plugin import IdentityPlugin
from potluck_lean.goal import Goal
from potluck_lean.plugin import LeanPlugin
from potluck_lean.splits import MAX_DEPTH
from potluck_patch.plugin import PatchPlugin


class TestIdentity(Conformance):
    plugin_class = IdentityPlugin


class TestCapset(Conformance):
    plugin_class = CapsetPlugin
    max_solved = 2


BOTH = "theorem both : unknown 1 = 2 ∧ unknown 2 = 3 := "
OUTLINE = "by\n  have a : unknown 1 = 2 := sorry\n  have b : unknown 2 = 3 := sorry\n  exact ⟨a, b⟩"


class TestLean(Conformance):
    plugin_class = LeanPlugin
    too_hard = ({"id": "both", "spec": {"source": f"opaque unknown : Nat → Nat\n\n{BOTH}sorry"}},)
    replies: ClassVar = {"both": f"```lean\n{BOTH}{OUTLINE}\n```"}
    max_solved = 1
    search_seconds = 120  # its searches end long before, even on a busy machine

    @classmethod
    def size(cls, unit):
        """A sub-goal gains hypotheses, so its text may grow. The splits left to it do not."""
        return (MAX_DEPTH - len(Goal.of(unit).ancestors),)


class TestFormalize(Conformance):
    plugin_class = FormalizePlugin
    replies: ClassVar = {"odd-plus-odd": "∀ a b, IsOdd a → IsOdd b → ¬ IsOdd (a + b)"}


class TestPatch(Conformance):
    plugin_class = PatchPlugin
    search_seconds = 60


class Reverser(Plugin):
    """Sound, so that each subclass has exactly one fault."""

    name = "reverser"
    cut = 1

    def generate(self, unit, context):
        return None if unit.id == "long" else Candidate(text=unit.spec["word"][::-1])

    def decompose(self, unit, context):
        return Candidate(text="", kind="split")

    def verify(self, unit, candidate):
        word = unit.spec["word"]
        if candidate.kind == "split":
            child = unit.model_copy(update={"id": "rest", "spec": {"word": word[self.cut :]}})
            return Verdict(outcome=Outcome.SPLIT, children=[child], assumes=["rest"])
        if candidate.text != word[::-1]:
            return Verdict(outcome=Outcome.REJECTED, reason="not reversed")
        return Verdict(outcome=Outcome.SOLVED, evidence=word.encode())

    def assimilate(self, unit, candidate, verdict):
        return CorpusChange({"word.txt": candidate.text})


class Moody(Reverser):
    scores = itertools.count()

    def verify(self, unit, candidate):
        return super().verify(unit, candidate).model_copy(update={"score": next(self.scores)})


class Gullible(Reverser):
    def verify(self, unit, candidate):
        if "accepted" in candidate.text:
            return Verdict(outcome=Outcome.SOLVED)
        return super().verify(unit, candidate)


class Trusting(Reverser):
    def replay(self, unit, candidate, evidence):
        return self.verify(unit, candidate).model_copy(update={"evidence": evidence})


class Unshrinking(Reverser):
    cut = 0


class Trespassing(Reverser):
    def assimilate(self, unit, candidate, verdict):
        return CorpusChange({"a/../../other/word.txt": ""})


class Unscored(Reverser):
    tier = Tier.SCORED


def failures(plugin, folder):
    (folder / "units.json").write_text('{"id": "word", "spec": {"word": "potluck"}}')

    class Suite(Conformance):
        plugin_class = type("WithExamples", (plugin,), {"examples": folder / "units.json"})
        too_hard = ({"id": "long", "spec": {"word": "volunteering"}},)

    Suite.setup_class()
    failed = []
    for name in filter(lambda name: name.startswith("test_"), dir(Suite)):
        try:
            getattr(Suite(), name)()
        except AssertionError:
            failed.append(name)
    Suite.teardown_class()
    return " ".join(failed)


def test_a_sound_plugin_that_splits_passes(tmp_path):
    assert failures(Reverser, tmp_path) == ""


@pytest.mark.parametrize(
    ("plugin", "check"),
    [
        (Moody, "deterministic"),
        (Gullible, "garbage"),
        (Trusting, "altered_evidence"),
        (Unshrinking, "shrinks"),
        (Trespassing, "their_place"),
        (Unscored, "tier"),
    ],
)
def test_a_faulty_plugin_fails_the_check_for_its_fault(tmp_path, plugin, check):
    assert check in failures(plugin, tmp_path)
