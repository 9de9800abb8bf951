"""Mask R-CNN: detectron2's, and the ten variants of VATrack."""
