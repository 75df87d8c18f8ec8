"""Plans, graphs and exported models from in-memory tables, without the pipeline."""

import dataclasses

import pyarrow as pa

from tests.support.shards import InMemory
from tfx_boost.config.features import FeatureSettings
from tfx_boost.config.trainer import TrainerSettings
from tfx_boost.contract.arrays import as_list_batch
from tfx_boost.examples.split import SplitRecipe
from tfx_boost.export.saved_model import export_model
from tfx_boost.serving.card import ModelCard
from tfx_boost.serving.served_model import ServedModel
from tfx_boost.serving.targets import labelled_batch
from tfx_boost.trainer.training import train
from tfx_boost.transform.artifact import write_transform
from tfx_boost.transform.feature_graph import FeatureGraph, table_transform
from tfx_boost.transform.plan import Targets
from tfx_boost.transform.planning import plan_features
from tfx_boost.transform.text_fitting import learn_texts

KINDS = {pa.int64(): "integer", pa.float32(): "float", pa.string(): "text"}


def as_table(columns):
    table = pa.table(columns)
    narrow = [pa.float32() if kind == pa.float64() else kind for kind in table.schema.types]
    return table.cast(pa.schema(zip(table.column_names, narrow, strict=True)))


def plan_of(
    table, features=None, markers=(), dates=(), previous=None, schema=None, recipe=None, **targets
):
    rows = InMemory(table)
    types = {it.name: "date" if it.name in dates else KINDS[it.type] for it in table.schema}
    plan = plan_features(
        rows,
        types,
        lambda _: list(markers),
        Targets(**{"label": "y"} | targets),
        FeatureSettings(**features or {}),
        previous,
        schema=schema or {},
    )
    by_row = {name: kind for name, kind in types.items() if name != plan.targets.label}
    return learn_texts(
        plan, rows.read, recipe or SplitRecipe(method="row", types=by_row, eval_share=0)
    )


def graph_of(plan, table, folder):
    """The plan as the graph's writer completed it, the graph, and the graph as a function."""
    plan = write_transform(plan, folder, [0], lambda _, names: [as_list_batch(table.select(names))])
    graph = FeatureGraph(folder)
    return plan, graph, table_transform(graph.of_blocks, plan.inputs)


def exported(table, folder, trainer=None, **planning):
    """The folder of a SavedModel trained on `table`, and the same model in memory."""
    plan, graph, transform = graph_of(plan_of(table, **planning), table, folder / "transform")
    exposure = {name: KINDS[table[name].type] for name in [plan.targets.exposure] if name}
    card = ModelCard(
        inputs=plan.inputs | exposure,
        sources=plan.sources,
        label_type=plan.label_type,
        classes=plan.classes,
        **plan.targets.columns,
    )
    settings = TrainerSettings(**trainer or {"n_trees": 10, "max_depth": 4, "learning_rate": 0.3})
    batches = [labelled_batch(transform(table), table, card)]
    ensemble = train(batches, plan.features, plan.task, settings).ensemble
    ensemble = dataclasses.replace(ensemble, offset_name=card.exposure)
    export_model(ensemble, card, plan, graph, folder / "model")
    return folder / "model", ServedModel(ensemble, card, transform)
