from datetime import datetime, timedelta, timezone

import pytest

from tfx_boost.kubeflow.deployment import six_field_cron
from tfx_boost.pipeline import schedule
from tfx_boost.pipeline.schedule import cron_trigger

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
    trigger, now = cron_trigger(line, "UTC"), START
    for expected in filter(is_due, half_hours):
        assert trigger.get_next_fire_time(None, now) == expected
        now = expected + timedelta(seconds=1)
    assert now > START


def test_kubeflow_gets_seconds_first_and_no_weekday_7():
    assert six_field_cron("0 3 * * *") == "0 0 3 * * *"
    assert six_field_cron("15 3 1 * 6-7") == "0 15 3 1 * 0,6"


def test_the_schedule_outlives_failed_runs(tmp_path, monkeypatch, capfd):
    config = tmp_path / "absent.yaml"
    config.write_text('data: absent.csv\nlabel: y\nschedule: "* * * * *"')

    class TwiceMore:
        left = 2

        def get_next_fire_time(self, _, now):
            self.left -= 1
            if self.left < 0:
                raise KeyboardInterrupt
            return now

    monkeypatch.setattr(schedule, "cron_trigger", lambda _: TwiceMore())
    monkeypatch.setattr(schedule.signal, "signal", lambda *_: None)
    with pytest.raises(KeyboardInterrupt):
        schedule.run_on_schedule(config, [], now=True)
    out, err = capfd.readouterr()
    assert out.count("exit code 1") == err.count("absent.csv does not exist") == 3
