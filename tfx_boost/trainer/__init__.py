"""Trains an Ensemble, with our own engine or another library's, and tunes its parameters.

Start at `training.py`, or at `estimators.py` for scikit-learn's interface.
"""
