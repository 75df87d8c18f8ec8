import pytest
import tensorflow_data_validation as tfdv

from tests.support.gate import Gate, month, some, with_april
from tfx_boost.config.validation import ValidationSettings
from tfx_boost.errors import ConfigError
from tfx_boost.validation.gate import validate
from tfx_boost.validation.schema import read_schema, write_schema
from tfx_boost.validation.statistics import as_list, read_statistics


def test_an_edited_schema_is_enforced(tmp_path, spring):
    schema, path = read_schema(spring.schema), tmp_path / "edited.pbtxt"
    tfdv.write_schema_text(schema, str(path))
    april = some(month(4), "carrier", 0.01, "WN").assign(miles=lambda f: f.miles + 0.5)
    assert with_april(tmp_path, spring, april, schema_path=str(path)).stops == set()

    tfdv.get_feature(schema, "carrier").distribution_constraints.min_domain_mass = 1
    tfdv.get_feature(schema, "miles").int_domain.max = 1000
    tfdv.get_feature(schema, "delay").int_domain.min = -100
    schema.feature.add(name="gate")
    tfdv.write_schema_text(schema, str(path))
    gate = with_april(tmp_path, spring, april, schema_path=str(path))
    assert gate.stops == {("carrier", "schema"), ("miles", "schema"), ("gate", "lost_column")}


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("feature {", "cannot be read"),
        ("", "has no feature"),
        ('feature { name: "carrier" type: BYTES domain: "carrier" }', "no string_domain"),
        ('feature { name: "miles" int_domain { min: 0 } }', "no type"),
    ],
)
def test_a_fault_in_the_schema_is_not_blamed_on_the_data(tmp_path, spring, text, problem):
    (path := tmp_path / "edited.pbtxt").write_text(text)
    with pytest.raises(ConfigError, match=rf"edited\.pbtxt .*{problem}"):
        write_schema(spring.statistics, tmp_path, ValidationSettings(schema_path=str(path)))


def test_the_schema_shows_categories_as_they_are_written(tmp_path):
    gate = Gate(tmp_path, month(1, 100)[["miles", "y"]].assign(city="Zürich"))
    assert '"Zürich"' in (gate.schema / "schema.pbtxt").read_text("utf-8")
    stock = tfdv.load_schema_text(str(gate.schema / "schema.pbtxt"))
    assert tfdv.get_domain(stock, "city").value == ["Zürich"]


def test_a_stock_schema_stops_the_run_only_once_it_is_edited(tmp_path):
    gate = Gate(tmp_path, month(1), evaluation=some(month(2), "carrier", 0.01, "WN"))
    schema = tfdv.infer_schema(as_list(read_statistics(gate.statistics)))

    def stops():
        tfdv.write_schema_text(schema, str(gate.schema / "schema.pbtxt"))
        uris = (gate.uri, gate.statistics, gate.schema, tmp_path / "anomalies")
        return validate(*uris, ValidationSettings(), label="y").stop

    assert not stops()
    tfdv.get_domain(schema, "carrier").value.append("F9")
    assert stops()
