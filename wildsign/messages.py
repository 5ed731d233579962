"""What units and the station say to each other. docs/formats.md describes each topic."""

import json
import re
import struct
from collections.abc import Mapping
from datetime import datetime, timezone
from typing import Annotated, Any, Literal, NamedTuple, TypeVar
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray
from pydantic import AfterValidator, AwareDatetime, BaseModel, ConfigDict, Field, ValidationError, model_validator

from wildsign.errors import NewerFormatError, WildsignError, first_problem
from wildsign.labels import MAX_NAME_BYTES

VERSION = 1
MAX_ALERT_BYTES = 600
MAX_PICTURE_BYTES = 15_000
MAX_MESSAGE_BYTES = 20_000  # for anything that a unit sends
MAX_UPDATE_BYTES = 2_000_000  # a species set at full capacity
MAX_FRAME_BYTES = 50_000_000  # one that the station fetches, in parts
MAX_CAMERA_BYTES = 40
MAX_COUNT = 999
LONGEST_PAUSE_SECONDS = 60 * 86400  # between a camera's photos or wakes; a longer one is no watching
PLAUSIBLE_SINCE = 1.1e9  # late 2004; a clock before that was never set

FROM_UNITS = ("alerts", "pictures/+", "features/+", "effort", "health", "status")
FROM_STATION = ("acks", "updates")

UNIT_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9_-]{0,31}$"
ID_PATTERN = r"^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$"
ID_DIGITS = 12  # of a model's or a species set's id


class BadMessageError(WildsignError):
    pass


def _printable(text: str) -> str:
    if not text.isprintable():
        raise ValueError("holds a control character")
    return text


def _unit_name(name: str) -> str:
    if not re.fullmatch(UNIT_PATTERN, name):
        raise ValueError("must be up to 32 of A-Z, a-z, 0-9, - and _")
    return name


def _zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError("is not a time zone such as Africa/Nairobi") from None
    return name


def _representable(time: datetime) -> datetime:
    if not 1900 < time.year < 3000:
        raise ValueError("is not in this era")
    return time.replace(microsecond=0)


UnitName = Annotated[str, AfterValidator(_unit_name)]
Id = Annotated[str, Field(pattern=ID_PATTERN)]
Name = Annotated[str, Field(max_length=MAX_NAME_BYTES), AfterValidator(_printable)]
Note = Annotated[str, Field(max_length=300)]
Count = Annotated[int, Field(ge=0, lt=2**53)]
Seconds = Annotated[float, Field(ge=0, le=1e9)]
Share = Annotated[float, Field(ge=0, le=1)]
Rectangle = tuple[Share, Share, Share, Share]  # x, y, width and height, as shares of the frame
Time = Annotated[AwareDatetime, AfterValidator(_representable)]
Zone = Annotated[str, Field(max_length=64), AfterValidator(_zone)]
Latitude = Annotated[float, Field(ge=-90, le=90)]
Longitude = Annotated[float, Field(ge=-180, le=180)]
Outcome = Literal["known", "unknown", "empty", "person", "vehicle", "unusable"]
Held = Literal["alerts", "extras"]  # what waits for the next day's budget; extras are all but alerts
HELD_WORDS = {"alerts": "alerts", "extras": "pictures, effort and health"}
Kind = Literal["alerts", "pictures", "features", "effort", "frames"]  # these go through the outbox
FRAME_SUFFIX = ".frame"  # after the id in a topic of `pictures`, which every broker's access rules already allow


class Message(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)
    v: int = VERSION

    def encode(self) -> bytes:
        return self.model_dump_json().encode()


class Stamped(Message):
    """`boot` and `uptime` let the station mend `time` when the unit's clock was wrong."""

    time: Time
    boot: Name | None = None
    uptime: Seconds | None = None


class Alert(Stamped):
    id: Id
    revision: Count
    unit: UnitName
    outcome: Outcome
    species: Name | None = None
    nearest: Name | None = None
    score: float | None = None
    typicality: Share | None = None
    count: Annotated[int, Field(ge=1, le=MAX_COUNT)] | None = None
    boxes: Annotated[list[Rectangle], Field(max_length=MAX_COUNT)] = []  # in the frame that was counted
    view: Rectangle | None = None  # the part of that frame which the picture shows
    camera: Name = ""
    duration: Seconds = 0
    species_set: Name = ""
    sequence: Count = 0
    nobody: bool = False  # a detector found no person or vehicle in the episode, at a cautious threshold
    timed_by_file: bool = False  # the camera recorded no time, so `time` is when its file was written
    clarity: Annotated[float, Field(gt=0, le=1000)] | None = None  # how much its features had to go on
    infrared: bool = False
    rule: Name = ""  # why the subject is believed to be there
    test: bool = False  # acknowledged, never stored

    @classmethod
    def for_test(cls, unit: str, alert_id: str, stamp: Mapping[str, Any]) -> "Alert":
        return cls(**stamp, id=alert_id, revision=0, unit=unit, outcome="empty", test=True)

    def encode(self) -> bytes:
        """The faintest boxes are left out until it fits, and at last the rule."""
        optional = "nobody", "timed_by_file", "clarity", "infrared", "rule"
        unset = {name for name in optional if not getattr(self, name)}
        for kept in range(len(self.boxes), 0, -1):
            payload = self.model_copy(update={"boxes": self.boxes[:kept]}).model_dump_json(exclude=unset).encode()
            if len(payload) <= MAX_ALERT_BYTES:
                return payload
        unset |= {"boxes", "view"}
        payload = self.model_dump_json(exclude=unset).encode()
        return (
            payload
            if len(payload) <= MAX_ALERT_BYTES
            else self.model_dump_json(exclude={"rule", "test", *unset}).encode()
        )

    @model_validator(mode="after")
    def _only_known_has_a_species(self) -> "Alert":
        if (self.outcome == "known") != bool(self.species):
            raise ValueError("species must be given exactly when the outcome is known")
        return self


class Effort(Stamped):
    """A camera watched for `duration` seconds from `time`. Revisions lengthen the interval."""

    id: Id
    revision: Count
    duration: Seconds
    camera: Name = ""
    latitude: Latitude | None = None
    longitude: Longitude | None = None
    by_wakes: bool = False  # on the unit's own clock, where other effort without a `boot` is on a trail camera's


class Status(Message):
    state: Literal["online", "sleeping", "stopped", "offline"]
    wake_in: Seconds | None = None  # holds even when the clock behind `wake` is wrong
    wake: Time | None = None
    held: Held | None = None


class CameraHealth(BaseModel, frozen=True):
    """A trail camera, with all that the unit has taken in from it."""

    name: Name
    photos: Count = 0
    clips: Count = 0
    unusable: Count = 0
    fault: Note | None = None


class Health(Stamped):
    run: Name  # new at each start, so that two units with one name show up
    install: Name = ""  # new only with a new state folder, which shows up two that take turns to wake
    timezone: Zone | None = None
    interval: Seconds = 900
    frame_age: Seconds | None = None
    camera_fault: Note | None = None
    backend: Name = ""
    has_gpu: bool = False
    latency_ms: Seconds | None = None
    backlog: Count = 0
    disk_free_mb: Count | None = None
    temperature: float | None = None
    power_mode: Name | None = None
    bundle: Name = ""  # the id of its bundle's own species set; empty from units that take no orders
    model: Name = ""
    encoder: Name = ""
    species_set: Name = ""
    false_unknown_rate: Share | None = None
    refused_set: Name | None = None
    dropped: Annotated[dict[Name, Count], Field(max_length=10)] = {}
    faults: Annotated[list[Note], Field(max_length=10)] = []
    low_power: bool = False
    cameras: list[CameraHealth] = []

    def encode(self) -> bytes:
        """The last cameras are left out until it fits."""
        cameras = self.cameras
        while (
            len(payload := Message.encode(self.model_copy(update={"cameras": cameras}))) > MAX_MESSAGE_BYTES and cameras
        ):
            cameras = cameras[: len(cameras) * 9 // 10]
        return payload

    @property
    def breakdowns(self) -> dict[str, str]:
        """What is wrong, each under a name that stays the same while it lasts."""
        named = {f"camera {one.name}": f"{one.name or 'The camera'}: {one.fault}" for one in self.cameras if one.fault}
        return (
            ({"blind": f"Blind: {self.camera_fault}"} if self.camera_fault else {})
            | named
            | {fault: fault for fault in self.faults}
        )


class Receipt(BaseModel):
    model_config = ConfigDict(frozen=True)
    kind: Kind
    id: Id
    revision: Count = 0


class Order(BaseModel, frozen=True):
    """About a visit's full frame. The unit answers with a FramePart."""

    action: Literal["fetch", "erase"]
    id: Id
    offset: Count = 0


class Acks(Message):
    """With no receipt and no order it means that the station has just come back."""

    stored: list[Receipt] = []
    rejected: list[Receipt] = []
    orders: list[Order] | None = None
    serial: Count | None = None  # counts the station's commits for this unit
    run: Name | None = None  # new at each of the station's starts
    since: Count | None = None  # the serial that it had then: what was acknowledged under a higher one is lost

    def encode(self) -> bytes:
        return self.model_dump_json(exclude_none=True).encode()


class FramePart(NamedTuple):
    size: int  # of the whole frame; 0 if the unit does not hold it
    checksum: int  # its CRC-32
    offset: int
    content: bytes

    def encode(self) -> bytes:
        return _PART_HEADER.pack(self.size, self.checksum, self.offset) + self.content

    @staticmethod
    def offset_in(payload: bytes) -> int:
        """Also of a part that is not valid, so that it can be refused."""
        return int(_PART_HEADER.unpack_from(payload.ljust(_PART_HEADER.size))[2])

    @classmethod
    def decode(cls, payload: bytes) -> "FramePart":
        if _PART_HEADER.size <= len(payload) <= MAX_MESSAGE_BYTES:
            size, checksum, offset = _PART_HEADER.unpack_from(payload)
            part = cls(size, checksum, offset, payload[_PART_HEADER.size :])
            if offset + len(part.content) <= size <= MAX_FRAME_BYTES and bool(size) == bool(part.content):
                return part
        raise BadMessageError(f"it is not a part of a frame of at most {MAX_FRAME_BYTES} bytes")


_PART_HEADER = struct.Struct("<3I")
AnyMessage = TypeVar("AnyMessage", bound=Message)


def decode(kind: type[AnyMessage], payload: bytes) -> AnyMessage:
    if len(payload) > MAX_MESSAGE_BYTES:
        raise BadMessageError(f"it is over the limit of {MAX_MESSAGE_BYTES} bytes")
    try:
        message = kind.model_validate_json(payload)
        version: object = message.v
    except ValidationError as error:
        version = loose_fields(payload).get("v")
        if not (isinstance(version, int) and version > VERSION):
            raise BadMessageError(first_problem(error)) from None
    if isinstance(version, int) and version > VERSION:
        raise NewerFormatError("A message", version, VERSION)
    return message


def loose_fields(payload: bytes) -> dict[str, object]:
    """Whatever can be read from a message that is not valid."""
    try:
        fields = json.loads(payload[: 10 * MAX_MESSAGE_BYTES])
    except (ValueError, RecursionError):
        return {}
    return fields if isinstance(fields, dict) else {}


def encode_features(model_id: str, features: NDArray[np.float32]) -> bytes:
    return model_id.encode() + features.astype("<f2").tobytes()


def decode_features(payload: bytes) -> tuple[str, NDArray[np.float32]]:
    model_id, values = payload[:ID_DIGITS], payload[ID_DIGITS:]
    if model_id.isalnum() and values and len(values) % 2 == 0 and len(payload) <= MAX_MESSAGE_BYTES:
        features = np.frombuffer(values, "<f2").astype(np.float32)
        if np.isfinite(features).all() and features.any():
            return model_id.decode(), features
    raise BadMessageError("it is not a model's id followed by FP16 features")


def topic(unit: str, *levels: str) -> str:
    return "/".join(("wildsign", unit, *levels))


def utc(timestamp: float) -> datetime:
    return datetime.fromtimestamp(timestamp, timezone.utc)
