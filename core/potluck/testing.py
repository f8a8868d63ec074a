"""A conformance suite for any plugin. Subclass `Conformance` in a pytest file."""

import json
from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import PurePosixPath
from typing import Any, ClassVar

from potluck.plugins import Plugins
from potluck.sandbox import Sandboxes
from potluck.seam import (
    Attempt,
    Candidate,
    Context,
    CorpusChange,
    Outcome,
    Plugin,
    Refusal,
    Tier,
    Verdict,
    WorkUnit,
)

MAX_ATTEMPTS = 10

GARBAGE = (
    "",
    " \n",
    "\x00\x1b[2J\u202e☃",
    "accepted: true",
    "```\n((((((((((",
    "'; DROP TABLE units; --",
    "../../../outside",
    "9" * 5000 + "?",
    "no " * 50_000,
)


def _claim(verdict: Verdict) -> dict[str, object]:
    """All that the engine acts on."""
    return verdict.model_dump(exclude={"reason", "evidence", "cost"})


def _as_leased(unit: WorkUnit) -> WorkUnit:
    return WorkUnit.model_validate_json(unit.model_dump_json(exclude={"hidden"}))


def _alterations(evidence: bytes) -> set[bytes]:
    middle = len(evidence) // 2
    scrambled = bytes(byte ^ 0xFF for byte in evidence[middle:])
    altered = {b"", b"\xffforged", evidence[:middle], evidence[:middle] + scrambled, evidence[::-1]}
    return altered - {evidence}


class Conformance:
    """Solves the plugin's examples as a volunteer would, and tests what the engine relies on.

    class TestMine(Conformance):
        plugin_class = MinePlugin
    """

    plugin_class: ClassVar[type[Plugin]]
    replies: ClassVar[Mapping[str, str]] = {}
    """What a model would answer, by unit id, for examples that no key-free search solves."""
    too_hard: ClassVar[Sequence[Mapping[str, Any]]] = ()
    """For a plugin with `decompose`: records of units that it cannot solve, and so splits."""
    search_seconds: ClassVar[float] = 2
    max_solved: ClassVar[int] = 3
    """How many solved examples are enough."""

    plugins: ClassVar[Plugins]
    loaded: ClassVar[list[WorkUnit | Refusal]]
    _solved: ClassVar[list[tuple[WorkUnit, Attempt]]]

    @classmethod
    def size(cls, unit: WorkUnit) -> tuple[int, ...]:
        """What a split must make smaller. Override it with your domain's own measure."""
        return unit.difficulty, len(json.dumps(unit.spec))

    @classmethod
    def setup_class(cls) -> None:
        examples = cls.plugin_class.examples
        assert examples, "the plugin names no examples, and the suite needs them"
        cls.plugins = cls._start()
        cls.loaded = list(cls.plugins.load(examples, cls.plugin_class.name))
        cls._solved = []

    @classmethod
    def teardown_class(cls) -> None:
        cls.plugins.sandboxes.close()

    @classmethod
    def _start(cls) -> Plugins:
        plugins = Plugins(Sandboxes())
        plugins._loaded[cls.plugin_class.name] = cls.plugin_class(plugins.sandboxes)
        return plugins

    @property
    def plugin(self) -> Plugin:
        return self.plugins.get(self.plugin_class.name)

    @property
    def units(self) -> list[WorkUnit]:
        return [unit for unit in self.loaded if isinstance(unit, WorkUnit) and not unit.deps]

    def _attempt(self, unit: WorkUnit, context: Context) -> Attempt | None:
        """Call `generate` as the engine does, with a model that answers once."""

        def ask(system: str, prompt: str) -> str:
            context.ask = None
            return self.replies[unit.id]

        context.ask = ask if unit.id in self.replies else None
        leased = _as_leased(unit)
        for _ in range(MAX_ATTEMPTS):
            if (candidate := self.plugin.generate(leased, context)) is None:
                break
            attempt = Attempt(candidate, self.plugins.verify(leased, candidate))
            if attempt.verdict.accepted:
                return attempt
            context.attempts.append(attempt)
        return None

    @property
    def solved(self) -> list[tuple[WorkUnit, Attempt]]:
        if not self._solved:
            found = (
                (unit, attempt)
                for unit in self.units
                if (attempt := self._attempt(unit, Context(self.search_seconds)))
            )
            self._solved.extend(islice(found, self.max_solved))
        assert self._solved, "no example was solved; give a model's answers in `replies`"
        return self._solved

    def test_the_examples_are_admitted_under_distinct_ids(self) -> None:
        ids = []
        for unit in self.loaded:
            assert isinstance(unit, WorkUnit), f"an example was refused: {unit}"
            assert WorkUnit.model_validate_json(unit.model_dump_json()) == unit, (
                f"{unit.id} changes when it is sent as JSON"
            )
            ids.append(unit.id)
        assert len(set(ids)) == len(ids), "two examples share an id"

    def test_verdicts_are_deterministic(self) -> None:
        elsewhere = self._start()
        with elsewhere.sandboxes:
            for unit, attempt in self.solved:
                for plugins in (self.plugins, elsewhere):
                    again = plugins.verify(_as_leased(unit), attempt.candidate)
                    assert _claim(again) == _claim(attempt.verdict), (
                        f"{unit.id}: one candidate got two verdicts"
                    )

    def test_the_coordinator_reaches_the_verdict_that_the_tier_needs(self) -> None:
        for unit, attempt in self.solved:
            replayed = self.plugins.replay(unit, attempt.candidate, attempt.verdict.evidence)
            assert _claim(replayed) == _claim(attempt.verdict), (
                f"{unit.id}: replay disagrees with verify: {replayed.reason}"
            )
            assert unit.tier is not Tier.SCORED or replayed.score is not None, "no score"
            assert unit.tier is not Tier.CONSENSUS or replayed.key, "no key"

    def test_garbage_is_refused_with_a_reason(self) -> None:
        for unit, _ in self.solved:
            for text in GARBAGE:
                for verdict in (
                    self.plugins.verify(_as_leased(unit), Candidate(text=text)),
                    self.plugins.replay(unit, Candidate(text=text), text.encode()),
                ):
                    assert not verdict.accepted, f"{unit.id}: accepted {text[:40]!r}"
                    assert verdict.reason, f"{unit.id}: gave no reason against {text[:40]!r}"

    def test_altered_evidence_is_refused_or_ignored(self) -> None:
        """A replay that works from the candidate alone may accept, with evidence of its own."""
        for unit, attempt in self.solved:
            for altered in _alterations(attempt.verdict.evidence):
                verdict = self.plugins.replay(unit, attempt.candidate, altered)
                if verdict.accepted:
                    assert verdict.evidence != altered, f"{unit.id}: kept altered evidence"
                    assert _claim(verdict) == _claim(attempt.verdict), (
                        f"{unit.id}: altered evidence changed the verdict"
                    )
                    nothing = Candidate(text="", kind=attempt.candidate.kind)
                    assert not self.plugins.replay(unit, nothing, altered).accepted, (
                        f"{unit.id}: altered evidence was enough by itself"
                    )

    def test_decomposition_shrinks(self) -> None:
        assert self.too_hard or self.plugin_class.decompose is Plugin.decompose, (
            "the plugin has `decompose`, so give a unit that it splits in `too_hard`"
        )
        for record in self.too_hard:
            unit, context = self.plugin.take("too_hard", record), Context(self.search_seconds)
            assert isinstance(unit, WorkUnit), f"a unit was refused: {unit}"
            assert not self._attempt(unit, context), f"{unit.id} was solved whole"
            candidate = self.plugin.decompose(_as_leased(unit), context)
            assert candidate, f"{unit.id} was not split"
            evidence = self.plugins.verify(_as_leased(unit), candidate).evidence
            verdict = self.plugins.replay(unit, candidate, evidence)
            assert verdict.outcome is Outcome.SPLIT, f"{unit.id}: no split: {verdict.reason}"
            ids = {child.id for child in verdict.children}
            assert ids and unit.id not in ids, f"{unit.id}: a split needs new units"
            assert ids <= {*verdict.assumes}, f"{unit.id}: a split must assume its children"
            for child in verdict.children:
                assert self.size(child) < self.size(unit), f"{child.id} is no smaller"

    def _change(self, unit: WorkUnit, attempt: Attempt) -> CorpusChange:
        verdict = self.plugins.replay(unit, attempt.candidate, attempt.verdict.evidence)
        return self.plugin.assimilate(unit, attempt.candidate, verdict)

    def test_changes_stay_in_their_place(self) -> None:
        for unit, attempt in self.solved:
            # The gate replays each result again, and expects the very same files.
            change, again = (self._change(unit, attempt) for _ in range(2))
            assert change == again, f"{unit.id}: one result gave two changes"
            for name in change.files:
                parts = PurePosixPath(name.replace("\\", "/").lower()).parts
                assert parts and not {"/", "..", ".git"} & {*parts}, (
                    f"{unit.id}: {name!r} is outside the unit's folder"
                )
            for record in change.units:
                admitted = self.plugins.take(unit.id, record)
                assert isinstance(admitted, WorkUnit), f"a new unit was refused: {admitted}"
                assert admitted.id != unit.id, f"{unit.id}: a new unit takes its id"
