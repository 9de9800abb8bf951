"""Video and pictures in, jump cuts, overlay out."""
