"""One client's tensors, and the commands that make, read and drop them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import msgpack
import numpy as np

from brazier._backends.remote import protocol
from brazier._core import dtypes
from brazier._core.device import Device
from brazier._core.dtypes import DType
from brazier._core.errors import OutOfMemoryError
from brazier._core.shapes import Size
from brazier._ops.op import Array
from brazier._ops.signature import Spec, spec_of
from brazier._ops.value import Backend, Value, resolved
from brazier._server import decoding
from brazier._server.audit import require_storable
from brazier._server.decoding import MalformedError, integer, integers, many, one_of, record, unexpected
from brazier._server.definitions import Definitions, Instruction, Program
from brazier._tensor import control

# What a handle costs beside its elements.
_HANDLE_BYTES = 512
MAX_HANDLES = 1 << 20


class _Upload(NamedTuple):
    handle: int
    #: An error, if the pieces are to be thrown away.
    spec: Spec | Exception
    data: Array


def _data(data: Any) -> bytes:
    if type(data) is not bytes:
        raise unexpected("bytes", data)
    return data


def _cost(spec: Spec) -> int:
    return spec.shape.numel() * spec.dtype.itemsize + _HANDLE_BYTES


class Session:
    def __init__(self, device: Device, max_memory: int, send: Callable[[bytes], None]) -> None:
        self._device, self._max_memory, self._send = device, max_memory, send
        self._backend: Backend = device._backend
        self._definitions = Definitions(device)
        #: By handle. An error stands for a tensor that could not be made.
        self._tensors: dict[int, Value | Exception] = {}
        self.held_bytes = 0
        #: The first error that the client has not been told of.
        self._untold: Exception | None = None
        self._upload: _Upload | None = None
        self._uploaded = 0
        floats = one_of({name: each for name, each in dtypes.BY_NAME.items() if each.is_floating_point})
        precision = one_of({name: name for name in ("highest", "high", "medium")})
        self._commands = one_of(
            {
                "settings": record(floats, precision, make=self._settings),
                "define": record(_data, make=self._definitions.add),
                "forget": record(make=self._definitions.forget),
                "run": record(integer, integers, many(decoding.number), integers, integer, integers, make=self._run),
                "upload": record(integer, decoding.dtype, decoding.size, make=self._begin_upload),
                "piece": record(_data, make=self._add_piece),
                "drop": record(integers, make=self._drop),
                "flush": record(make=self._backend.flush),
                "read": record(integer, integer, make=self._read),
                "synchronize": record(integer, make=self._synchronize),
            }
        )

    def obey(self, message: bytes) -> None:
        """Carries out a message's commands. After any exception from here, the session must end."""
        unpacker, end = msgpack.Unpacker(max_buffer_size=len(message) + 1), 0
        unpacker.feed(message)
        for command in unpacker:
            if type(command) is not list or not command:
                raise unexpected("a command", command)
            end = unpacker.tell()
            self._commands(command[0])(command[1:])
        if not 0 < end == len(message):
            raise MalformedError("a message ends before its command does")

    def _settings(self, default: DType, precision: str) -> None:
        if default is not dtypes.default:
            self._backend.flush()  # So that changing it finds no failure to raise.
        control.set_default_dtype(default)
        control.set_float32_matmul_precision(precision)

    # Handles

    def _held(self, handle: int) -> Value | Exception:
        if handle not in self._tensors:
            raise unexpected("the handle of one of this client's tensors", handle)
        return self._tensors[handle]

    def _keep(self, handle: int, tensor: Value | Exception) -> None:
        if handle in self._tensors or len(self._tensors) >= MAX_HANDLES:
            raise MalformedError(f"a handle is in use, or there are more than {MAX_HANDLES:,}")
        if isinstance(tensor, Value):
            tensor = self._refusal(tensor.spec) or tensor
        self._tensors[handle] = tensor
        if isinstance(tensor, Value):
            self.held_bytes += _cost(tensor.spec)
        else:
            self._untold = self._untold or tensor

    def _refusal(self, spec: Spec) -> Exception | None:
        if self.held_bytes + _cost(spec) <= self._max_memory:
            return None
        return OutOfMemoryError(
            f"The server lets a client hold {self._max_memory / 2**20:,.0f} MiB. This one holds "
            f"{self.held_bytes / 2**20:,.1f} MiB and needs {_cost(spec) / 2**20:,.1f} more. Keep fewer tensors alive, "
            "or start the server with a larger --max-memory."
        )

    def _drop(self, handles: Sequence[int]) -> None:
        for handle in handles:  # One whose upload was interrupted is not here.
            tensor = self._tensors.pop(handle, None)
            if isinstance(tensor, Value):
                self.held_bytes -= _cost(tensor.spec)

    # Running

    def _run(
        self,
        number: int,
        inputs: Sequence[int],
        numbers: Sequence[Any],
        kept: Sequence[int],
        first: int,
        dropped: Sequence[int],
    ) -> None:
        program: Program = self._definitions.numbered(number, Program)
        if not all(0 <= slot < program.results for slot in kept):
            raise unexpected("slots of the trace's results", kept)
        frame = self._frame(program, inputs, numbers)
        self._drop(dropped)
        wanted = set(kept)
        for instruction in program.instructions:
            self._step(instruction, frame, wanted)
            # The device overwrites, or never stores, what dies before it runs, as it does for a local program.
            for place in instruction.last_uses:
                if place not in wanted:
                    frame[place] = None
        for handle, slot in enumerate(kept, first):
            self._keep(handle, frame[slot])

    def _frame(self, program: Program, inputs: Sequence[int], numbers: Sequence[Any]) -> list[Any]:
        if list(map(type, numbers)) != program.number_types or len(inputs) != program.inputs:
            raise MalformedError("a run lacks the inputs or the numbers of its trace")
        integers([number for number in numbers if type(number) is int])
        tensors = list(map(self._held, inputs))
        for position, tensor in enumerate(tensors):
            if isinstance(tensor, Value) and (tensor.spec.dtype, tensor.spec.shape) != program.outlines[~position]:
                raise unexpected("an input with the shape and dtype that its trace has", tensor.spec)
        return [*[None] * program.results, *numbers, *reversed(tensors)]

    def _step(self, instruction: Instruction, frame: list[Any], wanted: set[int]) -> None:
        signature, places, results, _, is_view = instruction
        operands = [frame[place] for place in places]
        outcome = next((x for x in (signature, *operands) if isinstance(x, Exception)), None)
        if outcome is None:
            assert not isinstance(signature, Exception)
            try:
                if is_view and results[0] not in wanted:  # As tensors pass them: never stored, derived on each use.
                    frame[results[0]] = (signature, resolved(operands[0]))
                elif signature.returns_list:
                    frame[results.start : results.stop] = signature.run(signature, operands)
                else:
                    frame[results[0]] = signature.run(signature, operands)
                return
            except Exception as error:
                outcome = error.with_traceback(None)
        frame[results.start : results.stop] = [outcome] * len(results)

    # Moving data

    def _begin_upload(self, handle: int, dtype: DType, shape: Size) -> None:
        """It takes the place of an upload that the client left unfinished."""
        require_storable(shape, dtype)
        spec = spec_of(shape, dtype, self._device)
        refusal, nbytes = self._refusal(spec), _cost(spec) - _HANDLE_BYTES
        data = np.empty(nbytes, np.uint8) if refusal is None else np.broadcast_to(np.uint8(0), nbytes)
        self._upload, self._uploaded = _Upload(handle, refusal or spec, data), 0
        self._add_piece(b"")

    def _add_piece(self, piece: bytes) -> None:
        if self._upload is None or self._uploaded + len(piece) > len(self._upload.data):
            raise MalformedError("a piece belongs to no upload")
        handle, spec, data = self._upload
        if isinstance(spec, Spec):
            data[self._uploaded : self._uploaded + len(piece)] = np.frombuffer(piece, np.uint8)
        self._uploaded += len(piece)
        if self._uploaded == len(data):
            self._upload = None
            self._keep(handle, self._stored(data, spec) if isinstance(spec, Spec) else spec)

    def _stored(self, data: Array, spec: Spec) -> Value | Exception:
        array = data != 0 if spec.dtype is dtypes.bool_ else data.view(spec.dtype.numpy)
        try:
            return self._backend.upload(array.reshape(spec.shape), spec)
        except MemoryError as error:
            return error.with_traceback(None)

    def _read(self, request: int, handle: int) -> None:
        tensor = self._held(handle)
        self._answer(request, tensor if isinstance(tensor, Exception) else lambda: self._backend.download(tensor))

    def _synchronize(self, request: int) -> None:
        self._answer(request, self._untold or self._backend.synchronize)

    def _answer(self, request: int, source: Callable[[], Array] | Exception) -> None:
        try:
            result = source if isinstance(source, Exception) else source()
        except Exception as error:
            result = error
        if isinstance(result, Exception):
            self._untold = None
            self._backend.flush()  # The recorded ops of a refused result still hold their inputs.
            kind = next((name for name, each in protocol.ERRORS.items() if isinstance(result, each)), "RuntimeError")
            kind = "OutOfMemoryError" if isinstance(result, MemoryError) else kind
            self._send(protocol.pack("error", request, kind, str(result)[:2000]))
            return
        data = b"" if result is None else result.reshape(-1).view(np.uint8).data
        for start in range(0, len(data), protocol.PIECE_BYTES):
            self._send(protocol.pack("piece", request, data[start : start + protocol.PIECE_BYTES]))
        self._send(protocol.pack("done", request))
