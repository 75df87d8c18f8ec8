"""Our components among stock ones: python pipeline/mixed_pipeline.py CSV_FOLDER LABEL OUT"""

import sys
from pathlib import Path

from tfx import v1 as tfx

from tfx_boost import components as boost


def create_pipeline(csv_folder: str, label: str, out: Path) -> tfx.dsl.Pipeline:
    example_gen = tfx.components.CsvExampleGen(input_base=csv_folder)
    examples = example_gen.outputs["examples"]
    statistics_gen = tfx.components.StatisticsGen(examples=examples)
    statistics = statistics_gen.outputs["statistics"]
    schema_gen = tfx.components.SchemaGen(statistics=statistics)
    schema = schema_gen.outputs["schema"]
    last_blessed = tfx.dsl.Resolver(
        strategy_class=tfx.dsl.experimental.LatestBlessedModelStrategy,
        model=tfx.dsl.Channel(type=tfx.types.standard_artifacts.Model),
        model_blessing=tfx.dsl.Channel(type=tfx.types.standard_artifacts.ModelBlessing),
    ).with_id("LastBlessed")

    gate = boost.Gate(examples=examples, statistics=statistics, schema=schema, label=label)
    transform = boost.Transform(
        examples=examples, schema=schema, anomalies=gate.outputs["anomalies"], label=label
    )
    trainer = boost.Trainer(
        examples=examples,
        transform_graph=transform.outputs["transform_graph"],
        trainer={"n_trees": 50, "max_depth": 4},
    )
    model = trainer.outputs["model"]
    evaluator = boost.Evaluator(
        examples=examples, model=model, baseline_model=last_blessed.outputs["model"]
    )
    explainer = boost.Explainer(examples=examples, model=model)

    serving = tfx.proto.PushDestination.Filesystem(base_directory=str(out / "serving"))
    pusher = tfx.components.Pusher(
        model=model,
        model_blessing=evaluator.outputs["blessing"],
        push_destination=tfx.proto.PushDestination(filesystem=serving),
    )
    stock = [example_gen, statistics_gen, schema_gen, last_blessed, pusher]
    return tfx.dsl.Pipeline(
        pipeline_name="mixed",
        pipeline_root=str(out / "artifacts"),
        components=[*stock, gate, transform, trainer, evaluator, explainer],
        metadata_connection_config=tfx.orchestration.metadata.sqlite_metadata_connection_config(
            str(out / "metadata.db")
        ),
        # For the stock components. Beam's default runner would download a binary.
        beam_pipeline_args=[
            "--runner=apache_beam.runners.portability.fn_api_runner.FnApiRunner",
            "--sdk_container_image=unused",
        ],
    )


if __name__ == "__main__":
    csv_folder, label, out = sys.argv[1:]
    tfx.orchestration.LocalDagRunner().run(create_pipeline(csv_folder, label, Path(out).resolve()))
