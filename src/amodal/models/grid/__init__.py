"""SOLOv2 and SOTR: each cell of five grids predicts a class, and a kernel that draws its mask."""
