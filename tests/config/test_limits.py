import pytest

from tfx_boost.config.loading import load_config
from tfx_boost.errors import ConfigError

MINIMAL = "data: x.csv\nlabel: y\n"


def aliases(first, levels):
    more = (f"&a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, levels))
    return f"[&a0 {first}, {', '.join(more)}]"


BEYOND = {
    "aliases": (aliases("[x]", 9), "limit of 100,000 values"),
    "aliases of long text": (aliases("x" * 10_000, 4), "limit of 4 MB"),
    "merges": (
        "[&a0 {x: 1}, " + ", ".join(f"&a{n + 1} {{<<: [*a{n}, *a{n}]}}" for n in range(40)) + "]",
        "limit of",
    ),
    "nesting": ("[" * 2000 + "]" * 2000, "limit of 32 levels"),
    "nesting by aliases": (
        "[&a0 [], " + ", ".join(f"&a{n + 1} [*a{n}]" for n in range(50)) + "]",
        "limit of 32 levels",
    ),
    "a cycle": ("[&a [*a]]", "refers to itself"),
    "size": (f"[{'x' * (5 << 20)}]", "limit of 4 MB"),
    "a bad tag": ("[!!int x, !!timestamp y]", "cannot be read as int"),
    "many problems": ("[" + "[], " * 500 + "]", "more problems"),
}


@pytest.mark.parametrize("case", BEYOND)
def test_yaml_beyond_a_limit_gets_a_short_message_in_a_file_and_in_a_setting(tmp_path, case):
    value, message = BEYOND[case]
    for text, overrides in ((f"beam_args: {value}", []), ("", [f"beam_args={value}"])):
        (tmp_path / "c.yaml").write_text(MINIMAL + text)
        with pytest.raises(ConfigError, match=message) as caught:
            load_config(tmp_path / "c.yaml", overrides)
        assert len(str(caught.value)) < 3000


def test_aliases_within_the_limits_work(tmp_path):
    text = "features: {exclude: &ids [a, b]}\nvalidation: {ignore: *ids}"
    (tmp_path / "c.yaml").write_text(MINIMAL + text)
    assert load_config(tmp_path / "c.yaml").validation.ignore == ["a", "b"]


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("features.columns=[{bucketized: a, n_buckets: 1e9}]", r"columns\[0\].n_buckets`: should"),
        ("features.columns=[{indicator: a, max_size: 1e9}]", "max_size`: should be less"),
        ("explain.black_box_samples=1e9", "less than"),
        ("explain.permutation_repeats=1e9", "less than"),
        ("explain={black_box_samples: 1e6, background_rows: 1000}", "beyond the limit"),
        ("retraining.settle_seconds=inf", "less than"),
        ("a." * 5000 + "a=1", "limit of 32 levels"),
    ],
    ids=lambda text: text[:40],
)
def test_numbers_that_size_an_allocation_are_bounded(tmp_path, setting, message):
    (tmp_path / "c.yaml").write_text(MINIMAL)
    with pytest.raises(ConfigError, match=message):
        load_config(tmp_path / "c.yaml", [setting])
