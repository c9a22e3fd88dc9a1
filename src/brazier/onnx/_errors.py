"""The error for a model that cannot be right. One that is right but not supported raises NotImplementedError."""


class ModelError(ValueError):
    """A file is not an ONNX model, or the model is damaged."""
