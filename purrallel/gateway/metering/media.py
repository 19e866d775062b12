"""The most tokens that an image or a PDF can be, which has little to do with its bytes."""

import base64
import binascii
import contextlib
import re
import zlib

from purrallel.gateway.wires.wire import Json
from purrallel.support.units import MIB

# Providers scale a large image down. Claude's limit is 4,784 tokens, and Gemini's is 16 tiles of
# 258. OpenAI's depends on the model, and GPT-4o mini's is the highest: 2,833 + 8 tiles of 5,667.
_IMAGE_TOKENS, _OPENAI_IMAGE_TOKENS = 5000, 48_200
_PAGE_TOKENS = 10_000  # A picture of the page, and as much again for its text.
_MAX_PAGES = 1000  # No provider accepts more.
_MAX_INFLATED_BYTES = 16 * MIB
_PAGE_OBJECT = re.compile(rb"/Type\s*/Page\b")
_PAGE_COUNT = re.compile(rb"/Count\s+(\d{1,9})")
_PACKED_OBJECTS = re.compile(rb"/ObjStm\b.{0,500}?stream\r?\n", re.S)
_PDF_URL = "data:application/pdf;base64,"


def count_excess_tokens(block: Json) -> int:
    """Return by how much a block's tokens can exceed its bytes. For most images it is negative."""
    match block:
        case {"type": "image", "source": {"data": str(data)}}:
            return _IMAGE_TOKENS - len(data)
        case {"type": "input_image", "image_url": str(data)} | {
            "type": "image_url",
            "image_url": {"url": str(data)} | str(data),
        }:
            return _OPENAI_IMAGE_TOKENS - len(data)
        case {"type": "document", "source": {"type": "base64", "data": str(data)}} | {
            "inlineData": {"mimeType": "application/pdf", "data": str(data)}
        }:
            return _PAGE_TOKENS * _count_pages(data) - len(data)
        case {"type": "input_file", "file_data": str(data)} | {
            "type": "file",
            "file": {"file_data": str(data)},
        } if data.startswith(_PDF_URL):
            return _PAGE_TOKENS * _count_pages(data.removeprefix(_PDF_URL)) - len(data)
        case {"inlineData": {"mimeType": str(kind), "data": str(data)}} if kind[:6] == "image/":
            return _IMAGE_TOKENS - len(data)
    return 0


def _count_pages(encoded: str) -> int:
    """Count a PDF's pages, erring high. One that cannot be read has as many as any could."""
    try:
        pdf = base64.b64decode(encoded)
    except binascii.Error, ValueError:
        return _MAX_PAGES

    unpacked = bytearray()
    for number, match in enumerate(_PACKED_OBJECTS.finditer(pdf)):
        if number > _MAX_PAGES or len(unpacked) >= _MAX_INFLATED_BYTES:
            return _MAX_PAGES
        with contextlib.suppress(zlib.error):
            packed = memoryview(pdf)[match.end() : match.end() + MIB]
            unpacked += zlib.decompressobj().decompress(packed, _MAX_INFLATED_BYTES)
    objects = pdf + unpacked
    pages = max([len(_PAGE_OBJECT.findall(objects)), *map(int, _PAGE_COUNT.findall(objects))])
    return min(pages or _MAX_PAGES, _MAX_PAGES)
