"""What the station asks about a visit's full frame. It says where to go on, so a broken link costs one part."""

import zlib

from edge.delivery.evidence import Evidence
from edge.delivery.outbox import Envelope, Outbox, Priority
from wildsign.messages import MAX_PICTURE_BYTES, FramePart, Order


def carry_out(order: Order, evidence: Evidence, outbox: Outbox) -> None:
    erase = order.action == "erase"
    if erase and not evidence.erase(order.id):
        return  # unanswered, so that the station asks again
    outbox.erase(order.id, ("pictures", "features", "frames") if erase else ("frames",))
    frame = evidence.read(order.id)
    offset = order.offset if order.offset < len(frame) else 0
    part = FramePart(len(frame), zlib.crc32(frame), offset, frame[offset : offset + MAX_PICTURE_BYTES])
    priority = Priority.UNKNOWN_PICTURE if frame else Priority.EFFORT
    outbox.put([Envelope("frames", order.id, offset, priority, part.encode())])
