"""Images, optical flow and warps, in NumPy and OpenCV."""
