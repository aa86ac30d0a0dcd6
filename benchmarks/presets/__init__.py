"""Remaking the calibrated presets, and measuring them."""
