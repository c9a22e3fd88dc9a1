"""Linear algebra. Takes tensors of matrices, with any batch dimensions, and hands ops to the tensor layer.

Factorisations and solves run on the host (`host`), through NumPy's LAPACK or the routines that it lacks (`routines`).
Their gradients are written in tensor ops, so they can be differentiated again. `brazier.linalg` lists the public
functions, and `top_level` has those that PyTorch keeps outside `linalg`.
"""
