"""A smooth additive model that boosting can start from: one curve or table for each column.

Trees need many steps to follow a slope or to rate many categories, and a ridge fit needs few rows
for either. `fitting.py` fits it on the bins, and `trees.py` writes it as one tree for each column.
"""
