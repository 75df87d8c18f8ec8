"""What a model's inputs are, and what their numbers, dates and words mean.

Files, frames, requests and later runs are all read through it. Start at `inputs.py`.
"""
