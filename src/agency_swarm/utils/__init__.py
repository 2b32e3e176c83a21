"""Documented import paths. Nothing is defined here."""
