"""Printers of the kernel IR: one for each target language. They know no tensor op."""
