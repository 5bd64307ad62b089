"""Events as images: sums, voxel grids and the fit of contrast thresholds."""
