"""A random forest and boosting on the bike buyers, before and after tuning."""

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks.datasets import BINARY, Dataset
from benchmarks.experiments.reporting import Folders, print_table
from benchmarks.real_tables import published
from benchmarks.tuning import search
from tfx_boost.config.trainer import TrainerSettings
from tfx_boost.trainer.tuning.result import apply_overrides

STARTS = {
    "Random forest": TrainerSettings(learner="random_forest"),
    "Boosting": TrainerSettings(),
}


def run(folders: Folders) -> None:
    train, test = Dataset.of(*published(folders.data, "bike buyers"), BINARY).every_fifth()
    rows = []
    with folders.plot("bikes-tuning") as panel:
        for title, start in STARTS.items():
            tuning = search(train, start)
            models = map(train.fit, (start, apply_overrides(start, tuning.best_settings)))
            scores = [f"{roc_auc_score(test.rows.label, test.predict(it)):.4f}" for it in models]
            best = tuning.trials[tuning.best]
            found = ", ".join(f"{name} {value}" for name, value in best.settings.items())
            rows.append([title, *scores, f"{best.n_trees} trees, {found}"])

            losses = np.array([trial.score for trial in tuning.trials], float)
            numbers = np.arange(1, len(losses) + 1)
            (line,) = panel.step(numbers, np.fmin.accumulate(losses), where="post", label=title)
            panel.plot(numbers, losses, ".", color=line.get_color())
        panel.set(xlabel="Trial", ylabel="Cross-validated log loss", title="Bike buyers")
        panel.legend()
    print_table(["Learner", "AUC with no settings", "AUC, tuned", "Best settings"], rows)
