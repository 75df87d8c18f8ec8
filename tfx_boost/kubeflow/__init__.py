"""Runs the pipeline on Kubeflow Pipelines.

`compiler.py` writes the pipeline's YAML, and `step.py` is what each pod runs. `hosts.py` starts
a step's other hosts. `deployment.py` puts the pipeline on a cluster, and `mirror.py` brings
its models from a bucket to a server.
"""
