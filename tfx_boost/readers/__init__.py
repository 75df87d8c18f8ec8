"""Users' files and data frames to typed Arrow tables.

Start at `reader.py`. Each format is a `Source`, and `column.py` types what it yields.
"""
