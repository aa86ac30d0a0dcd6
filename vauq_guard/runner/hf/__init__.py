"""Runs a transformers model. This is the only package that imports torch and transformers."""
