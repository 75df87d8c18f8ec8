"""The boosting loop: gradients, rounds, early stopping and checkpoints.

Start at `booster.py`.
"""
