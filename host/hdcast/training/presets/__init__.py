"""RegHD and KalmanHD, in floating point and as integer kernels."""
