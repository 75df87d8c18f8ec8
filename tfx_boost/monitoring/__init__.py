"""Checks live rows against a model that is served, with the gate's checks and the Evaluator.

Start at `check.py`. Nothing here trains, or knows of the registry.
"""
