"""Measures a model on held-out rows, and decides whether it may be pushed.

Start at `evaluator.py`. The conditions are in `gates.py`.
"""
