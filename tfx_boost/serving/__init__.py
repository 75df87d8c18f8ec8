"""Scores raw rows with a trained model, without TensorFlow.

Start at `served_model.py`, or at `scoring.py` for files.
"""
