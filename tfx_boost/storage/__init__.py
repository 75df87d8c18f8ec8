"""Files on a disk or in an object store: listing, locks and atomic writes.

Start at `location.py`.
"""
