"""A model as one ONNX file, and the check of it in ONNX Runtime. None of it needs TensorFlow.

Start at `model.py`. `graph.py` lets the other files write ONNX's operators as expressions.
"""
