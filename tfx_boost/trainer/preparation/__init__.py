"""Rows to the binned columns that the grower reads.

Start at `data.py`.
"""
