"""A model as a SavedModel of standard TensorFlow ops, and the check of it in a fresh process.

Start at `saved_model.py`. `onnx/` writes the same model as an ONNX file.
"""
