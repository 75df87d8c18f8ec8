"""Bayesian search for the trainer's parameters.

Start at `search.py`.
"""
