"""Scoring policies on whole games."""
