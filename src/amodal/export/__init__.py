"""Writing a model as graphs that other programs can run."""
