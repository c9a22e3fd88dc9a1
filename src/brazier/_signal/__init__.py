"""Signal processing. Takes tensors of samples, and hands ops to the tensor layer, so gradients need no rules here.

`transform` is the discrete Fourier transform that `brazier.fft` and `short_time` are built on. `windows` has the
functions of `brazier.signal.windows`, and `top_level` lists what PyTorch has at its top level.
"""
