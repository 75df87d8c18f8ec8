"""The dated tables. docs/replay.md says where each is published."""

import functools
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from dateutil import parser

KILOMETRES = 1.609344


@dataclass(frozen=True)
class DatedTable:
    file: str
    label: str
    time: str
    period: str
    """A span, as pandas names it: `M` for a month and `Q` for a quarter."""
    numbers: tuple[str, str]
    """Columns that the faults damage."""
    conversion: tuple[str, float, float]
    """A column with a unit, and the factor and shift to another."""
    category: str | None = None
    day_first: bool = False
    leaks: tuple[str, ...] = ()
    first_spans: int = 3
    retrainings: int = 16
    every: int = 1
    """Keep one row in so many."""

    def spans(self, folder: Path) -> list[pd.DataFrame]:
        """Each has its rows in the file's order."""
        rows = pd.read_csv(folder / self.file).iloc[:: self.every].drop(columns=list(self.leaks))
        rows = rows[rows[self.label].notna()]
        if pd.api.types.is_numeric_dtype(rows[self.time]):
            times = pd.to_datetime(rows[self.time], unit="s")
        else:
            # One by one, since a spreadsheet has left a file with two forms of date.
            parse = functools.cache(functools.partial(parser.parse, dayfirst=self.day_first))
            times = pd.to_datetime(rows[self.time].map(parse), utc=True)
            rows[self.time] = times = times.dt.tz_localize(None)
        spans = [span for _, span in rows.groupby(times.dt.to_period(self.period))]
        return spans[: self.first_spans + self.retrainings + 1]


GUIDING = {
    "bikes": DatedTable(
        "hour.csv", "cnt", "dteday", "M", ("temp", "hum"), ("windspeed", KILOMETRES, 0),
        leaks=("casual", "registered"),
        first_spans=2, retrainings=21,
    ),
    "flights": DatedTable(
        "flights.csv.gz", "arr_delay", "time_hour", "M", ("distance", "sched_arr_time"),
        ("distance", KILOMETRES, 0), "carrier", leaks=("arr_time", "air_time"),
        first_spans=1, every=17,
    ),
    "stores": DatedTable(
        "Walmart_Store_sales.csv", "Weekly_Sales", "Date", "M", ("CPI", "Unemployment"),
        ("Temperature", 1 / 1.8, -32 / 1.8), day_first=True, first_spans=4,
    ),
    "houses": DatedTable(
        "kc_house_data.csv", "price", "date", "M", ("sqft_living", "sqft_living15"),
        ("sqft_lot", 1 / 3.28084**2, 0), first_spans=2, every=2,
    ),
    "rain": DatedTable(
        "weatherAUS.csv", "RainTomorrow", "Date", "Q", ("Humidity3pm", "Humidity9am"),
        ("MaxTemp", 1.8, 32), "WindDir3pm", first_spans=6,
    ),
    "traffic": DatedTable(
        "Metro_Interstate_Traffic_Volume.csv", "traffic_volume", "date_time", "Q",
        ("temp", "clouds_all"), ("temp", 1, -273.15), "weather_main", first_spans=2, every=5,
    ),
}  # fmt: skip
HELD_BACK = {
    "avocados": DatedTable(
        "avocado.csv", "AveragePrice", "Date", "M", ("TotalVolume", "Total Bags"),
        ("4046", 1 / 2.204623, 0), "region", day_first=True, first_spans=4,
    ),
    "taxis": DatedTable(
        "chicago_taxi.csv", "big_tipper", "trip_start_timestamp", "Q", ("fare", "trip_seconds"),
        ("trip_miles", KILOMETRES, 0), "payment_type",
        leaks=("tips",), first_spans=2,
    ),
}  # fmt: skip
"""These guided no threshold."""
