"""Metrics with confidence intervals, which can be paired between two models.

Start at `catalog.py`.
"""
