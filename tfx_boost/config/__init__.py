"""The typed settings, one file for each section of a config.

Start at `pipeline.py` for the whole, or at `loading.py` for how a file becomes it.
"""
