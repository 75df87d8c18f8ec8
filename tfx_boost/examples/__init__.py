"""The Examples artifact: which files a run takes, how their rows are split, and the Parquet.

Start at `writing.py` for how it is made, or at `reading.py` for how it is used.
"""
