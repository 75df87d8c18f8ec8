"""Real tables as data frames whose text columns are categories."""

from collections.abc import Callable
from pathlib import Path

import pandas as pd

EXAMPLES = Path(__file__).parent.parent / "data"

Table = tuple[pd.DataFrame, pd.Series]

# The files within the data folder, the label, and the columns that are ids or leak the label.
PUBLISHED = {
    "adult": ("adult/adult.csv", "income", []),
    "housing": ("california_housing/housing.csv", "median_house_value", []),
    "bike buyers": (
        "bike_buyer/TargetMail.csv",
        "BikeBuyer",
        ["CustomerKey", "CustomerAlternateKey"],
    ),
    "letter": ("letter/letterdata.csv", "letter", []),
    "mushroom": ("mushroom/mushroom.csv", "label", []),
    "higgs": (
        "higgs/train_sml_*.csv",
        "Label",
        ["EventId", "Weight", "KaggleSet", "KaggleWeight"],
    ),
    "chicago taxi": ("chicago_taxi/big_tipper_label/data.csv", "big_tipper", ["tips"]),
    "penguins": ("penguins/labelled/*.csv", "species", []),
    "claims": ("be_mtpl/beMTPL97.csv.gz", "claim", ["id", "nclaims", "amount", "average"]),
    "flights": ("nycflights13/flights.csv.gz", "arr_delay", ["arr_time", "air_time", "time_hour"]),
}


def read_table(files: list[Path], label: str, dropped: list[str]) -> Table:
    frame = pd.concat([pd.read_csv(file, na_values=["?", -999]) for file in files])
    frame = frame[frame[label].notna()].drop(columns=dropped).reset_index(drop=True)
    labels = frame.pop(label)
    for name in frame.select_dtypes(exclude="number"):
        frame[name] = frame[name].astype("category")
    frame.columns = [f"column_{index}" for index in range(frame.shape[1])]  # LightGBM is choosy.
    is_class = not pd.api.types.is_numeric_dtype(labels) or labels.nunique() <= 10
    return frame, labels.astype("category").cat.codes if is_class else labels.astype(float)


def with_codes(frame: pd.DataFrame) -> pd.DataFrame:
    """For a library that takes no pandas categories."""
    return frame.assign(**{name: frame[name].cat.codes for name in frame.select_dtypes("category")})


def published(folder: Path, name: str) -> Table:
    pattern, label, dropped = PUBLISHED[name]
    return read_table(sorted(folder.glob(pattern)), label, dropped)


def census() -> Table:
    return read_table([EXAMPLES / "census.csv"], "income", [])


def bundled(loader: Callable) -> Table:
    """One of the small sets that come with scikit-learn."""
    frame, labels = loader(return_X_y=True, as_frame=True)
    frame.columns = [f"column_{index}" for index in range(frame.shape[1])]
    return frame, labels
