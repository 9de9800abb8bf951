"""Labelled data: COCO files, run-length codes and synthetic occlusion."""
