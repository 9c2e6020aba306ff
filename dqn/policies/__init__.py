"""Trained policies: their files, and starting a run from one."""
