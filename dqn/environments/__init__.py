"""Gymnasium environments, built from the settings, and what they observe."""
