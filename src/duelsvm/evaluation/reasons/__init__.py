"""Why a model gave a row its class, by the user's own columns."""
