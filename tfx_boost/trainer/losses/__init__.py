"""The objectives: their gradients, their values and their best constants.

Start at `loss.py`.
"""
