"""Classifiers that judge another detector's candidates from several planes through each."""
