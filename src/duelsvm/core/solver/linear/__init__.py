"""Methods for the linear kernel, whose passes take time linear in the rows."""
