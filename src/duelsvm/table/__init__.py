"""What comes before a classifier: the table encoder, scalers, and the view of a whole model."""

# Each step's type in a model file, and the module that defines its `StepKind` under that name in
# capitals.
STEP_MODULES = {
    "table": "duelsvm.table.encoder_step",
    "sparse": "duelsvm.table.sparse",
    "warp": "duelsvm.table.warp",
    "scaler": "duelsvm.table.scalers",
}
