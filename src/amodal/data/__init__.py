"""Labelled data: one data set type, the field's formats, and synthetic occlusion."""
