from datetime import datetime, timedelta, timezone
from unittest.mock import Mock
from zoneinfo import ZoneInfo

import pytest

from tfx_boost.config.cron import check_cron
from tfx_boost.kubeflow.deployment import six_field_cron
from tfx_boost.pipeline import schedule
from tfx_boost.pipeline.schedule import next_run

START = datetime(2027, 1, 1, tzinfo=timezone.utc)


@pytest.mark.parametrize(
    ("line", "is_due"),
    [
        ("0 3 * * *", lambda t: (t.minute, t.hour) == (0, 3)),
        ("30 2 * * 0", lambda t: (t.minute, t.hour, t.strftime("%a")) == (30, 2, "Sun")),
        ("0 0 * * 5-7", lambda t: (t.minute, t.hour) == (0, 0) and t.isoweekday() >= 5),
        ("*/30 9-17/4 * feb mon", lambda t: t.hour in (9, 13, 17) and f"{t:%b%a}" == "FebMon"),
        ("0 0 13 * fri", lambda t: not (t.minute or t.hour) and (t.day == 13 or t.weekday() == 4)),
        ("0 0 */2 * fri", lambda t: not (t.minute or t.hour) and t.day % 2 and t.weekday() == 4),
    ],
)
def test_a_line_fires_when_crontab_would(line, is_due):
    half_hours = (START + timedelta(minutes=30 * step) for step in range(48 * 70))
    now = START - timedelta(seconds=1)
    for expected in filter(is_due, half_hours):
        now = next_run(line, now)
        assert now == expected
    assert now > START


@pytest.mark.parametrize(
    ("now", "fold", "expected"),
    [
        ("2027-03-28 01:00", 0, "2027-03-28 03:00+02:00"),
        ("2027-10-31 02:10", 0, "2027-10-31 02:30+02:00"),
        ("2027-10-31 02:10", 1, "2027-11-01 02:30+01:00"),
    ],
)
def test_a_daily_run_happens_once_on_the_days_when_clocks_change(now, fold, expected):
    now = datetime.fromisoformat(now).replace(tzinfo=ZoneInfo("Europe/Berlin"), fold=fold)
    assert next_run("30 2 * * *", now).isoformat(" ", "minutes") == expected


@pytest.mark.parametrize("line", ["0 0 L * *", "0 0 * * 5l", "0 0 * * 1#2", "0 0 31 feb *"])
def test_a_line_that_not_every_scheduler_can_run_is_refused(line):
    with pytest.raises(ValueError, match="Give minute"):
        check_cron(line)


def test_kubeflow_gets_seconds_first_and_no_weekday_7():
    assert six_field_cron("0 3 * * *") == "0 0 3 * * *"
    assert six_field_cron("15 3 1 * 6-7") == "0 15 3 1 * 0,6"


def test_the_schedule_outlives_failed_runs(tmp_path, monkeypatch, capfd):
    config = tmp_path / "absent.yaml"
    config.write_text('data: absent.csv\nlabel: y\nschedule: "* * * * *"')

    due = Mock(side_effect=[datetime.now(), datetime.now(), KeyboardInterrupt])
    monkeypatch.setattr(schedule, "next_run", due)
    monkeypatch.setattr(schedule.signal, "signal", lambda *_: None)
    with pytest.raises(KeyboardInterrupt):
        schedule.run_on_schedule(config, [], now=True)
    out, err = capfd.readouterr()
    assert out.count("exit code 1") == err.count("absent.csv does not exist") == 3


def test_checks_have_a_schedule_of_their_own(tmp_path, monkeypatch, capfd):
    config = tmp_path / "absent.yaml"
    config.write_text('data: a.csv\nlabel: y\nmonitor: {path: live, schedule: "* * * * *"}')

    monkeypatch.setattr(schedule, "next_run", Mock(side_effect=[datetime.now(), KeyboardInterrupt]))
    monkeypatch.setattr(schedule.signal, "signal", lambda *_: None)
    with pytest.raises(KeyboardInterrupt):
        schedule.run_on_schedule(config, [], now=False)
    out, err = capfd.readouterr()
    assert out.count("The check ended") == err.count("holds no model yet") == 1
