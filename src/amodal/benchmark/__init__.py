"""Accuracy against speed, for any models on this machine, as data and as a report."""
