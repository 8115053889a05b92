"""The warp: a rising, piecewise-linear map for each column."""
