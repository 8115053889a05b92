"""A model on far fewer vectors.

All duels share one basis, as in Tang and Mazzoni, "Multiclass Reduced-Set Support Vector Machines".
"""
