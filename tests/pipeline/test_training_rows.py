import numpy as np
from numpy.testing import assert_array_equal

from tests.support.tables import customers, run, save, write_config
from tfx_boost.examples.reading import read_split
from tfx_boost.export.training_rows import TrainingRows
from tfx_boost.trainer.preparation.rows import join_batches
from tfx_boost.transform.feature_graph import table_transform


def test_some_rows_have_the_graphs_features_whether_they_were_kept_or_are_read(tmp_path):
    for seed in (1, 2):
        save(customers(300, seed=seed), tmp_path / f"data/{seed}.csv")
    run(write_config(tmp_path))
    (examples,) = tmp_path.glob("out/artifacts/ExampleGen/examples/*")
    (graph,) = tmp_path.glob("out/artifacts/Transform/transform_graph/*")
    rows = TrainingRows(examples, graph, positions=True)
    is_taken = np.random.default_rng(0).random(rows.info.rows["train"]) < 0.5
    transform = table_transform(rows.graph.of_blocks, rows.plan.inputs)
    expected = np.vstack(list(map(transform, read_split(examples, "train"))))[is_taken]

    read = join_batches(rows.only(is_taken))
    list(rows)
    kept = join_batches(rows.only(is_taken))
    for some in (read, kept):
        assert_array_equal(some.features, expected)
        assert some.position is None
    assert_array_equal(kept.label, read.label)
