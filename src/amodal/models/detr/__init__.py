"""`detr-r50`: frozen DETR, plus visible, amodal and embedding heads."""
