import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from potluck.errors import InputError
from potluck.seam import Candidate, WorkUnit
from potluck.wire import Lease, Upload
from potluck_client import container, control, manners, runs
from potluck_client.backoff import Backoff
from potluck_client.coordinator import Declined, Unavailable, Unwelcome, classify
from potluck_client.daemon_settings import DaemonSettings
from potluck_client.hours import next_opening, parse_hours
from potluck_client.jobs import Allowance
from potluck_client.outbox import Outbox, Parcel

MONDAY = datetime(2027, 1, 4)


@pytest.mark.parametrize(
    ("hours", "hour_of_week", "opening"),
    [
        ("", 12, None),
        ("22:00-07:00", 23, None),
        ("22:00-07:00", 6.99, None),
        ("22:00-07:00", 7, "Monday 22:00"),
        ("Mon - Fri 18 – 8; sat-sun", 3, "Monday 18:00"),
        ("mon-fri 18:00-08:00; sat-sun", 5 * 24 + 12, None),
        ("sunday 22-2", 1, None),
        ("fri-mon", 30, "Friday 00:00"),
        ("sat, sun 9:30-12, 14-24", 5 * 24 + 13, "Saturday 14:00"),
    ],
)
def test_hours_say_when_work_starts_again(hours, hour_of_week, opening):
    assert next_opening(parse_hours(hours), MONDAY + timedelta(hours=hour_of_week)) == opening


@pytest.mark.parametrize(("night", "hours"), [((2027, 3, 27), 8), ((2027, 10, 30), 10)])
def test_a_night_follows_the_wall_clock_when_daylight_saving_changes(night, hours):
    moments = (datetime(*night, 12, tzinfo=UTC) + timedelta(minutes=n) for n in range(24 * 60))
    local = (moment.astimezone(ZoneInfo("Europe/Berlin")) for moment in moments)
    windows = parse_hours("22:00-07:00")
    assert sum(next_opening(windows, moment) is None for moment in local) == hours * 60


@pytest.mark.parametrize("hours", ["9am-5pm", "25-3", "mo", "mon 9", "mon 9-17, sat", "9-10-11"])
def test_hours_that_could_be_misread_are_refused_with_an_example(hours):
    with pytest.raises(ValueError, match="write hours like"):
        parse_hours(hours)


@given(st.text("monfrisat0129:-;, ²", max_size=20))
def test_any_hours_are_read_or_refused_in_words(text):
    try:
        next_opening(parse_hours(text), MONDAY)
    except ValueError as error:
        assert "write hours like" in str(error)


def test_the_daemon_rests_on_battery_and_when_others_are_busy():
    def reason(settings, **readings):
        return manners.reason_to_rest(
            DaemonSettings(**settings), manners.Readings(MONDAY, **readings)
        )

    assert "battery" in reason({}, on_battery=True)
    assert reason({"pause_on_battery": False}, on_battery=True) is None
    assert "busy" in reason({"pause_above_cpu_percent": 25}, others_cpu_percent=26)
    assert reason({"pause_above_cpu_percent": 25}, others_cpu_percent=24) is None


def test_a_mouse_is_not_the_machines_battery(tmp_path):
    def supply(name, *facts):
        (tmp_path / name).mkdir(exist_ok=True)
        (tmp_path / name / "uevent").write_text("".join(f"POWER_SUPPLY_{f}\n" for f in facts))
        return manners.on_battery(tmp_path)

    assert not supply("hid", "SCOPE=Device", "STATUS=Discharging", "ONLINE=1")
    assert supply("BAT0", "STATUS=Discharging")
    assert supply("AC", "ONLINE=0")
    assert not supply("AC", "ONLINE=1")


def test_a_short_burst_is_not_a_busy_machine_and_a_long_one_is():
    load = manners.OthersLoad()
    percents = [load.add(t, 4 * min(t, 40), cores=4) for t in range(0, 80, 5)]
    assert percents[1] < 20 and percents[8] == 100 and percents[-1] == 0


def test_little_memory_means_fewer_cores():
    settings = DaemonSettings(cores=64, memory_mb=3000)
    assert (settings.working_cores, settings.working_slots) == (1, 2)
    assert settings.memory_mb_per_core == 3000


def test_a_fleet_does_not_return_at_once_nor_before_it_was_asked_to():
    returns = []
    for _ in range(200):
        backoff = Backoff()
        for _ in range(2000):
            backoff.fail("down", now=0, asked_seconds=10)
        returns.append(backoff.until)
    assert min(returns) >= 10 and max(returns) <= 130
    assert len({int(second) for second in returns}) > 40


@pytest.mark.parametrize(
    ("status", "kind"),
    [(401, Unwelcome), (426, Unwelcome), (413, Declined), (404, Unavailable), (503, Unavailable)],
)
def test_only_a_final_answer_gives_a_result_up(status, kind):
    assert type(classify(status, "")) is kind


@pytest.mark.parametrize(
    ("mount", "lasts"),
    [
        ("", False),
        ("9 1 8:1 /d/volumes/potluck/_data /var/lib/potluck rw - ext4 /dev/sda rw", True),
        ("9 1 8:1 /home/a\\040b /var/lib rw - ext4 /dev/sda rw", True),
        (f"9 1 8:1 /d/volumes/{'a1' * 32}/_data /var/lib/potluck rw - ext4 /dev/sda rw", False),
        ("9 1 0:9 / /var/lib/potluck rw shared:1 - tmpfs tmpfs rw", False),
        ("9 1 8:1 /images /var/lib/potluck/images rw - ext4 /dev/sda rw", False),
    ],
)
def test_only_a_named_volume_or_a_host_folder_lasts(mount, lasts):
    mountinfo = f"1 0 0:5 / / rw - overlay overlay rw\n{mount}"
    assert container.lasts(Path("/var/lib/potluck"), mountinfo) is lasts


def test_one_projects_results_are_kept_from_another(tmp_path):
    lease = Lease(id="l", unit=WorkUnit(id="u", plugin="p", spec={}), seconds=1)
    parcel = Parcel(
        "u", Upload(lease="l", unit="u", candidate=Candidate(text="∀"), evidence=b"\xff")
    )
    with closing(Outbox(tmp_path / "db", "https://one")) as outbox:
        outbox.hold(lease)
        assert outbox.held() == [lease]
        outbox.put(parcel)
    with closing(Outbox(tmp_path / "db", "https://two")) as outbox:
        assert outbox.waiting() == []
    with closing(Outbox(tmp_path / "db", "https://one")) as outbox:
        assert (outbox.waiting(), outbox.held()) == ([parcel], [])


def test_state_from_a_newer_potluck_is_refused(tmp_path):
    with closing(sqlite3.connect(tmp_path / "db")) as db:
        db.execute("PRAGMA user_version=99")
    with pytest.raises(InputError, match="newer Potluck"):
        Outbox(tmp_path / "db", "")
    (tmp_path / "mode.json").write_text('{"version": 99}')
    with pytest.raises(InputError, match="newer Potluck"):
        control.read_mode(tmp_path)


def test_sub_units_draw_on_the_time_of_the_unit_that_was_given():
    allowance = Allowance(10)
    allowance.spend("given", 4, ["child"])
    allowance.spend("child", 3, ["grandchild"])
    assert (allowance.left("grandchild"), allowance.left("other")) == (3, 10)


def test_old_run_corpora_go_unless_their_run_is_still_going(tmp_path):
    with runs.new_corpus(tmp_path) as still_going:
        for day in range(30):
            (tmp_path / f"runs/299901{day:02}-000000-x").mkdir()
        with runs.new_corpus(tmp_path) as newest:
            assert still_going.parent.exists() and newest.parent.exists()
            assert len(list((tmp_path / "runs").iterdir())) == runs.KEPT + 2
