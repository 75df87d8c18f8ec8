import pytest

from tfx_boost.config.loading import load_config
from tfx_boost.errors import ConfigError

MINIMAL = "data: {path: ../rows.csv}\nlabel: y\n"


@pytest.fixture
def load(tmp_path):
    def load(text, *overrides):
        (tmp_path / "configs").mkdir(exist_ok=True)
        path = tmp_path / "configs" / "my model.yaml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_config(path, overrides)

    return load


def test_paths_in_the_file_are_relative_to_it_and_typed_ones_to_the_shell(
    load, tmp_path, monkeypatch
):
    config = load(MINIMAL)
    assert (config.name, config.data.path) == ("my-model", str(tmp_path / "rows.csv"))
    assert config.serving_folder == str(tmp_path / "configs/runs/my-model/serving")
    monkeypatch.chdir(tmp_path)
    config = load(MINIMAL, "data.path=a: #1.csv", "output=s3://bucket/x", "trainer.n_trees=7")
    assert config.data.path == str(tmp_path / "a: #1.csv")
    assert (config.registry_folder, config.trainer.n_trees) == ("s3://bucket/x/registry", 7)


@pytest.mark.parametrize(
    "name", ["no", "on", "007", "12:30", "2024-01-01", "2020", "größe", "q:\xa0age"]
)
def test_column_names_stay_as_written(load, name):
    assert load(f"data: x.csv\nlabel: {name}\nfeatures:\n").label == name


def test_a_setting_left_blank_takes_its_default(load):
    assert load(MINIMAL + "name:\noutput:\ntrainer:\n") == load(MINIMAL)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_config_saved_by_notepad_reads_the_same(load, encoding):
    assert load(MINIMAL.replace("\n", "\r\n").encode(encoding)) == load(MINIMAL)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            MINIMAL + "trainer: {n_tres: 5}",
            "`trainer`: unknown key 'n_tres'. Did you mean 'n_trees'?",
        ),
        (MINIMAL + "Trainer: {}", "Did you mean 'trainer'?"),
        (MINIMAL + "trainer: {learning_rate: -1}", "`trainer.learning_rate`: should be greater"),
        (MINIMAL + "trainer: 5", "should be a section"),
        (MINIMAL + "label: z", "line 3: not valid YAML: the key 'label' is given twice"),
        (MINIMAL + "weight: y", "both the label and the weight"),
        (MINIMAL + "schedule: 0 0 3 * * *", "needs five"),
        (MINIMAL + "schedule: 0 24 * * *", "has a bad hour"),
        (MINIMAL + "features: {columns: [{numerc: a}]}", "`features.columns[0]`: needs one of"),
        (MINIMAL + "features: {columns: [{numeric: a, lg: true}]}", "Did you mean 'log'?"),
        (MINIMAL + "output: ftp://host/x", "neither a path nor an s3://"),
        ("data: {}\nlabel: y", "give either `data.path`, or both"),
        ("data:\n\tpath: x", "line 2: not valid YAML"),
        (MINIMAL + "weight:\xa0w", "line 3: not valid YAML: a non-breaking space"),
        (MINIMAL + "trainer:\n\xa0 n_trees: 5", "line 4: not valid YAML: a non-breaking space"),
        (MINIMAL + "trainer:\n  l2:\xa01", "line 4: not valid YAML: a non-breaking space"),
        ("a,b\n1,2\n", "use --data FILE --label COLUMN"),
        (b"label: \xff\xfd", "is not UTF-8 text"),
    ],
)
def test_a_bad_config_gets_one_message_that_names_the_cause(load, text, message):
    with pytest.raises(ConfigError) as caught:
        load(text)
    assert message in str(caught.value)
    assert "\n" not in str(caught.value)
