"""A producer with no client library, for messages that Kafka takes but Python's client will not write."""

import socket
import struct


def produce_raw(deployment, topic, partition, key, value, headers, timestamp_ms=-1):
    """One message in a version 3 Produce request, to a cluster of one broker."""
    record = b"\0" + _varint(0) + _varint(0) + _sized(key) + _sized(value) + _varint(len(headers))
    record += b"".join(_sized(name) + _sized(content) for name, content in headers)
    checked = struct.pack(">hiqqqhii", 0, 0, timestamp_ms, timestamp_ms, -1, -1, -1, 1) + _sized(record)
    batch = struct.pack(">qiibI", 0, len(checked) + 9, -1, 2, _crc32c(checked)) + checked
    request = struct.pack(">hhihhhiih", 0, 3, 0, -1, -1, -1, 30_000, 1, len(topic)) + topic.encode()
    request += struct.pack(">iii", 1, partition, len(batch)) + batch
    host, port = deployment.settings.bootstrap.split(":")
    with socket.create_connection((host, int(port))) as connection, connection.makefile("rb") as answer:
        connection.sendall(struct.pack(">i", len(request)) + request)
        response = answer.read(int.from_bytes(answer.read(4)))
    (error_code,) = struct.unpack_from(">h", response, 18 + len(topic))
    assert error_code == 0


def _sized(content):
    return _varint(-1) if content is None else _varint(len(content)) + content


def _varint(number):
    rest, packed = (number << 1) ^ (number >> 63), b""
    while rest > 127:
        rest, packed = rest >> 7, packed + bytes([rest & 127 | 128])
    return packed + bytes([rest])


def _crc32c(content):
    crc = 0xFFFFFFFF
    for byte in content:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
    return crc ^ 0xFFFFFFFF
