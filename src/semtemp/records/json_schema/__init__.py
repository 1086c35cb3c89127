"""From a JSON Schema as users write it to what the grammar enforces and the model is told."""
