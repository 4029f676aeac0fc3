"""The files of a saved model: three protobuf messages, and the nodes in shards of a blob sequence."""

import struct
import zlib
from pathlib import Path

import numpy as np

from quickwood.errors import DamageError
from quickwood.forest.arrays import Array, expect, require
from quickwood.importers.files import read_bytes
from quickwood.importers.ydf.wire import Messages

DATA_SPEC = "data_spec.pb"
SHARD_HEADER = struct.Struct("<2sHB3x")  # Magic, version and compression.
RECORD_HEADER = struct.Struct("<I")  # Its length.
PLAIN, GZIP = 0, 1
LARGEST_SHARD = 2**30  # Bytes once unpacked, which is several times what YDF puts in one.


class Folder:
    def __init__(self, path: Path) -> None:
        prefixes = sorted(file.name.removesuffix(DATA_SPEC) for file in path.glob(f"*{DATA_SPEC}"))
        require(
            len(prefixes) == 1,
            f"the folder holds {len(prefixes)} models, with the prefixes {prefixes}; "
            "give each a folder of its own",
        )
        self._path, self._prefix = path, prefixes[0]

    def message(self, name: str) -> Messages:
        return Messages.one(self._read(name), name)

    def nodes(self, n_shards: int, node_format: str) -> Messages:
        """Return the nodes of all trees, in preorder."""
        require(
            node_format.startswith("BLOB_SEQUENCE"),
            f"the node format {node_format!r} is not supported; load the model with YDF, "
            "call set_node_format(ydf.NodeFormat.BLOB_SEQUENCE) and save it again",
        )
        data, edges = bytearray(), [np.zeros(1, np.int64)]
        for shard in range(n_shards):
            name = f"nodes-{shard:05}-of-{n_shards:05}"
            records = _unpack(self._read(name), name)
            edges.append(_record_ends(records, name) + len(data))
            data += records
        edge = np.concatenate(edges)
        return Messages(np.frombuffer(data, np.uint8), edge[:-1] + RECORD_HEADER.size, edge[1:], "a node")

    def _read(self, name: str) -> bytes:
        return read_bytes(self._path / (self._prefix + name))


def _unpack(shard: bytes, name: str) -> bytes:
    expect(len(shard) >= SHARD_HEADER.size, f"{name} is truncated")
    magic, version, compression = SHARD_HEADER.unpack_from(shard)
    expect(magic == b"BS", f"{name} is not a blob sequence")
    require(
        version <= 1,
        f"{name} is a blob sequence of version {version}, which is not supported; "
        "upgrade quickwood, or save it with an earlier YDF",
    )
    body = shard[SHARD_HEADER.size :]
    if version == 0 or compression == PLAIN:
        return body
    expect(compression == GZIP, f"{name} has an unknown compression")
    stream = zlib.decompressobj(16 + zlib.MAX_WBITS)
    try:
        records = stream.decompress(body, LARGEST_SHARD)
    except zlib.error as error:
        raise DamageError(f"{name} is damaged: {error}") from None
    expect(stream.eof, f"{name} is truncated, or unpacks to more than {LARGEST_SHARD:,} bytes")
    return records


def _record_ends(records: bytes, name: str) -> Array:
    """Each length tells where the next one is, so this is the one step that takes a node at a time."""
    ends, at = [], 0
    while at + RECORD_HEADER.size <= len(records):
        (length,) = RECORD_HEADER.unpack_from(records, at)
        if length == 0:
            raise DamageError(f"{name} is damaged: a node is empty")
        at += RECORD_HEADER.size + length
        ends.append(at)
    expect(at == len(records), f"{name} is damaged or truncated: a node ends early")
    return np.array(ends, np.int64)
