import pytest

from tests.trainer.samples import MIXED, SOFTMAX, SQUARED, assert_same_model, mixed_rows
from tfx_boost.config.trainer import TrainerSettings
from tfx_boost.storage.location import locate
from tfx_boost.trainer.boosting.checkpoints import Checkpoints
from tfx_boost.trainer.training import train


def interrupted(rows, task, settings, checkpoints):
    def interrupt(done, _):
        if done == 4:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train([rows], MIXED, task, settings, checkpoints=checkpoints, on_round=interrupt)


def rounds_of(rows, task, settings, checkpoints):
    rounds = []
    training = train(
        [rows],
        MIXED,
        task,
        settings,
        checkpoints=checkpoints,
        on_round=lambda n, _: rounds.append(n),
    )
    return training, rounds


@pytest.mark.parametrize(
    ("task", "settings"),
    [
        (SOFTMAX, {"n_trees": 9, "row_subsample": 0.5, "early_stopping": True}),
        (SQUARED, {"n_trees": 6, "growth": "layer", "pruning": "post", "min_loss_reduction": 3}),
        (SOFTMAX, {"n_trees": 6, "learner": "random_forest"}),
        (SQUARED, {"n_trees": 6, "loss": "tests.trainer.test_losses.squared"}),
        (SQUARED, {"learning_rate": 0.3, "patience": 4, "max_depth": 2}),
    ],
)
def test_a_restart_resumes_and_ends_with_the_same_model(tmp_path, task, settings):
    rows, settings = mixed_rows(400, task), TrainerSettings(**settings)
    expected = train([rows], MIXED, task, settings)
    checkpoints = Checkpoints(tmp_path / "checkpoints", seconds=0)
    interrupted(rows, task, settings, checkpoints)

    resumed, rounds = rounds_of(rows, task, settings, checkpoints)
    assert rounds[0] == 5
    assert_same_model(resumed.ensemble, expected.ensemble)
    assert resumed.curve.validation == expected.curve.validation
    checkpoints.clear()
    assert not checkpoints.folder.exists()


def test_a_run_resumes_from_a_bucket(s3, bucket):
    rows, settings = mixed_rows(200), TrainerSettings(n_trees=6)
    checkpoints = Checkpoints(locate(f"{bucket}/out [1]/checkpoints"), 0)
    interrupted(rows, SQUARED, settings, checkpoints)
    resumed, rounds = rounds_of(rows, SQUARED, settings, checkpoints)
    assert rounds == [5, 6]
    assert_same_model(resumed.ensemble, train([rows], MIXED, SQUARED, settings).ensemble)
    assert len(s3.find(bucket)) == 2
    checkpoints.clear()
    assert not s3.find(bucket)


@pytest.mark.parametrize("change", ["label", "setting"])
def test_the_checkpoint_of_another_run_is_not_used(tmp_path, change):
    rows, settings, checkpoints = (
        mixed_rows(200),
        TrainerSettings(n_trees=6),
        Checkpoints(tmp_path, 0),
    )
    interrupted(rows, SQUARED, settings, checkpoints)
    if change == "label":
        rows.label[-1] += 1
    else:
        settings = TrainerSettings(n_trees=6, l1=0.1)
    assert rounds_of(rows, SQUARED, settings, checkpoints)[1][0] == 1
