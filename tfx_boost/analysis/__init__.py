"""Explains a model: exact SHAP values, importances, and explainers that only call the model.

Start at `explanation.py`. `explanation_files.py` has the artifact that users open.
"""
