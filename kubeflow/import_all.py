"""Imports all that a step may, while the image is built.

So a missing library fails the build, and the image holds bytecode only for what is used.
"""

import importlib.util
import pkgutil

import tfx_boost

# What tfx-boost imports late, and what a preprocessing_fn or a Beam runner brings.
LIBRARIES = [
    "adbc_driver_postgresql.dbapi",
    "aiobotocore.session",
    "apache_beam.runners.dataflow.dataflow_runner",
    "apache_beam.runners.portability.flink_runner",
    "apache_beam.runners.portability.fn_api_runner",
    "apache_beam.runners.portability.spark_runner",
    "apache_beam.runners.worker.sdk_worker_main",
    "apprise",
    "cronsim",
    "deltalake",
    "gcsfs",
    "lime.lime_tabular",
    "openpyxl",
    "s3fs",
    "shap",
    "sklearn.datasets",
    "tensorflow_data_validation",
    "tensorflow_model_analysis",
    "tensorflow_transform.beam",
    "tf_keras",
    "tfx.components",
    "tfx.orchestration.local.local_dag_runner",
]
# By the library of an extra that the image may lack, our modules that need it.
OPTIONAL = {
    "kfp": "tfx_boost.kubeflow.compiler",
    "numba_cuda": "tfx_boost.trainer.gpu.",
    "onnx": "tfx_boost.export.onnx.",
}

if __name__ == "__main__":
    left_out = tuple(ours for it, ours in OPTIONAL.items() if not importlib.util.find_spec(it))
    modules = [module.name for module in pkgutil.walk_packages(tfx_boost.__path__, "tfx_boost.")]
    for name in modules + LIBRARIES:
        if not name.startswith(left_out):
            importlib.import_module(name)
