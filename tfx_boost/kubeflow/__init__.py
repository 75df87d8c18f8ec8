"""Runs the pipeline on Kubeflow Pipelines.

`compiler.py` writes the pipeline's YAML, and `step.py` is what each pod runs. `deployment.py`
puts it on a cluster, and `mirror.py` brings its models from a bucket to a server.
"""
