"""Runs the pipeline on Kubeflow Pipelines.

`compiler.py` writes the pipeline's YAML, and `step.py` is what each pod runs.
"""
