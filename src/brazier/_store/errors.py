"""The error for a file that cannot be loaded, and what such a file turns out to be."""


class CheckpointError(RuntimeError, ValueError):
    """A file is damaged, too new, or not a checkpoint."""


def damaged(cause: str) -> CheckpointError:
    return CheckpointError(f"it is damaged: {cause}. Save or download it again.")


def explain_unreadable(start: bytes, size: int, reason: str) -> CheckpointError:
    """Why the safetensors library refused, for `reason`, a file of `size` bytes that begins with `start`."""
    if size == 0:
        return CheckpointError("it is empty. Save or download it again.")
    if start[8:9] == b"{":
        header_end = 8 + int.from_bytes(start[:8], "little")
        if header_end > size:
            return damaged(f"it is truncated at {size} bytes, and its header alone claims {header_end}")
        return damaged(f"it is truncated or its header is wrong ({reason})")
    if start.startswith((b"PK\x03\x04", b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")):
        kind = "a zip archive" if start.startswith(b"PK") else "a pickle"
        return CheckpointError(
            f"it is {kind}, as PyTorch's `torch.save` writes, and Brazier reads only safetensors. "
            "Convert it with `safetensors.torch.save_file`."
        )
    if start.startswith(b"version https://git-lfs"):
        return CheckpointError("it is a Git LFS pointer. Fetch the real file with `git lfs pull`.")
    if start.lstrip().lower().startswith((b"<!doctype", b"<html")):
        return CheckpointError("it is an HTML page. Download the file that the page links to.")
    return CheckpointError(f"it is not a safetensors file, or is truncated ({reason}). Check the path.")
