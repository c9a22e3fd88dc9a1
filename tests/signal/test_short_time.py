"""`stft`, `istft` and the windows."""

from tests.linalg.twins import as_in_pytorch, refuses

TestSpectra = as_in_pytorch("""
    *t.stft(r(2, 40), 8, window=real(8), return_complex=True)
    [t.stft(r(21), 8, 3, 5, real(5), True, m, return_complex=True) for m in ("constant", "replicate", "circular")]
    t.stft(r(30), 7, center=False, normalized=True, onesided=False, return_complex=False)
    t.stft(real(30), 8, 2, 4, r(4), center=False, align_to_window=True, return_complex=True)
    t.istft(r(2, 5, 6) * 1j, 8, window=real(8).abs() + 0.5)
    t.istft(r(4, 6) * 1j, 7, 2, 5, real(5).abs() + 0.5, normalized=True, length=9), t.istft(r(5, 4) * 1j, 8, length=20)
    t.istft(r(8, 6) * 1j, 8, 3, center=False, return_complex=True), t.istft(r(8, 6) * 1j, 8, onesided=False)
    t.istft(r(6, 5) * 1j, 6, 2, window=r(6) + 3, return_complex=True)
    t.istft(t.stft(real(50), 16, window=(w := real(16).abs() + 1), return_complex=True), 16, window=w.flip(0))
""")

CLASSIC = ["bartlett", "blackman", "hamming", "hann", "kaiser"]
ALL = [*CLASSIC, "cosine", "exponential", "gaussian", "general_hamming", "nuttall"]
OPTIONS = "p, dtype=t.float64, device=device"

TestWindows = as_in_pytorch(
    """
    *t.hann_window(8, device=device), t.kaiser_window(8, device=device)
    t.hamming_window(5, False, 0.6, 0.3, device=device), t.kaiser_window(9, False, 200.0, dtype=t.float64)
    t.signal.windows.general_cosine(6, a=[0.5, 0.3, 0.2]), t.signal.windows.exponential(6, center=1, tau=2, sym=False)
    """
    + "".join(f"[t.{name}_window(n, {OPTIONS}) for n in (0, 1, 6, 7) for p in (True, False)]\n" for name in CLASSIC)
    + "".join(f"[t.signal.windows.{name}(n, sym={OPTIONS}) for n in (0, 7) for p in (True, False)]\n" for name in ALL),
    dtypes=("float64",),
    orders=0,
)

test_bad_input = refuses("""
    t.stft(r(20), 8) -> t.DTypeError: Pass `return_complex=True`
    t.stft(r(20), 8, window=r(5), return_complex=True) -> t.ShapeError: must be (8,)
    t.stft(r(20), 8, 0, return_complex=True) -> t.ShapeError: hop_length > 0
    t.stft(r(4), 8, return_complex=True) -> t.ShapeError: too short to reflect
    t.stft(r(4), 8, center=False, return_complex=True) -> t.ShapeError: shorter than a frame
    t.stft(r(20) * 1j, 8, onesided=True) -> t.DTypeError: no one-sided spectrum
    t.istft(r(5, 4), 8) -> t.DTypeError: needs complex spectra
    t.istft(r(6, 4) * 1j, 8) -> t.ShapeError: must be (..., 5, frames)
    t.istft(r(5, 4) * 1j, 8, window=t.hann_window(8, device="numpy"), center=False) -> t.ShapeError: the window is zero
    t.hann_window(-1) -> t.ShapeError: must not be negative
    t.hann_window(4, dtype=t.int64) -> t.DTypeError: floating-point
""")
