"""Feature columns: planned from the training rows, and computed in TensorFlow or on Arrow.

Start at `plan.py`.
"""
