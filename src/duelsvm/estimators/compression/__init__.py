"""A model on far fewer vectors.

All duels share one basis, as in Tang and Mazzoni, "Multiclass Reduced-Set Support Vector Machines".
"""

MAX_VECTORS = 10_000  # The work grows with their cube.
