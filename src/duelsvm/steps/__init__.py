"""What comes before a classifier: the table encoder, scalers, and the view of a whole model."""

# Each step's type in a model file, and the module that defines its `StepKind` under that name in
# capitals.
STEP_MODULES = {
    "table": "duelsvm.steps.table.kind",
    "sparse": "duelsvm.steps.sparse",
    "warp": "duelsvm.steps.warp.kind",
    "scaler": "duelsvm.steps.scalers",
}
