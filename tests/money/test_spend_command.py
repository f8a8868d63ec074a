import json
from datetime import UTC, datetime

from potluck.seam import Candidate
from potluck.wire import Upload
from support.hosted_model import Say
from support.paying import lease


def test_costs_are_shown_by_day_model_and_unit_and_for_each_result(models, hosted, clock, potluck):
    clock.now = datetime.now(UTC)
    paying = models(model="claude-haiku-5-5", ladder=["claude-sonnet-5-6"], pace=False)
    hosted.will(Say(breaks="cut"))
    hosted.behave = lambda request: Say(input=5000, output=9000)
    for unit, calls, days in [("easy", 1, -1), ("hard", 2, 1), ("by-search", 0, 0)]:
        clock.advance(days=days)
        model = paying.for_lease(lease(unit))
        for _ in range(calls):
            model("s", "p" * 5000)
        result = Upload(
            lease=unit, unit=unit, candidate=Candidate(text=""), provenance=model.provenance()
        )
        paying.note_accepted(result), paying.note_accepted(result)

    report = json.loads(potluck("spend", "--json").stdout)
    lost = 0.008658

    def costs(group):
        return [(line["name"], line["usd"]) for line in report[group]]

    assert [usd for _, usd in costs("by_day")] == [0.013658, 0.105]
    assert costs("by_unit") == [("hard", 0.105), ("easy", 0.013658)]
    assert costs("by_model") == [("claude-sonnet-5-6", 0.1), ("claude-haiku-5-5", 0.018658)]
    assert (report["today_usd"], report["estimated_usd"]) == (0.105, lost)
    assert (report["accepted"], report["accepted_without_a_model"]) == (2, 1)
    assert report["usd_per_accepted"] == 0.118658 / 2
    text = potluck("spend").stdout
    assert "Accepted results: 2, at $0.0593 each" in text and "claude-sonnet-5-6" in text
    assert json.loads(potluck("spend", "--json", "--days", 1).stdout)["usd"] == 0.105


def test_a_new_home_shows_the_default_caps(potluck):
    text = potluck("spend").stdout
    assert "$0.00 of $2.00" in text and "$0.00 of $10.00" in text and "No model has been" in text
