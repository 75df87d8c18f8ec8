"""Grows one tree from histograms of integer gradients.

Start at `grower.py`.
"""
