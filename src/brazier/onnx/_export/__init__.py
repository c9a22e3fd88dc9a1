"""Writes a model as ONNX. A captured program comes in, and a `ModelProto` comes out.

| module | job |
|---|---|
| `builder` | a graph under construction, and the symbols that stand for its values |
| `rules`, `translator` | the table of ONNX forms, and how an op is promoted, looked up or decomposed |
| `arithmetic`, `functions`, `special` | the forms of elementwise ops |
| `arranging`, `indexing`, `reductions`, `layers` | the forms of the others |
| `protos`, `files`, `api` | names and messages; external data; `export` |
"""

from brazier.onnx._export import arithmetic, arranging, functions, indexing, layers, reductions, special
from brazier.onnx._export.api import export

__all__ = ["arithmetic", "arranging", "export", "functions", "indexing", "layers", "reductions", "special"]
