"""YOLACT and YolactEdge: masks as sums of shared prototypes."""
