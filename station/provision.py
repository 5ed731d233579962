"""Credentials for a fleet: a private certificate authority, the broker's configuration, a folder for each unit."""

import getpass
import ipaddress
import json
import re
from datetime import datetime, timedelta, timezone
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID
from pydantic import ValidationError

from wildsign.errors import WildsignError, first_problem
from wildsign.messages import FROM_STATION, FROM_UNITS, MAX_UPDATE_BYTES, Latitude, Longitude, UnitName, Zone, topic
from wildsign.settings import Section
from wildsign.storage import require_vacant, staged, write_atomically

STATION = "wildsign.station"  # no unit can have this name
# A unit that boots in 1970 must still be able to verify the broker and deliver.
VALID_FROM = datetime(1969, 12, 31, tzinfo=timezone.utc)
LIFETIME = timedelta(days=25 * 365)
SECRET = 0o600
_PEM = serialization.Encoding.PEM


class NewUnit(Section):
    unit: UnitName
    timezone: Zone
    latitude: Latitude
    longitude: Longitude


class Authority:
    def __init__(self, fleet: Path) -> None:
        self._fleet = fleet
        if not (fleet / "authority" / "key.pem").is_file():
            raise WildsignError(f"{fleet} holds no fleet yet: give --host, the broker's name or address.")
        key = serialization.load_pem_private_key((fleet / "authority" / "key.pem").read_bytes(), None)
        assert isinstance(key, ec.EllipticCurvePrivateKey)
        self._key = key
        self._certificate = x509.load_pem_x509_certificate((fleet / "authority" / "certificate.pem").read_bytes())
        self._broker = (fleet / "authority" / "broker.txt").read_text().strip()

    @classmethod
    def create(cls, fleet: Path, hosts: list[str], port: int) -> "Authority":
        """`hosts` are the broker's names and addresses. Units use the first."""
        require_vacant(fleet)
        names = [_host_name(host) for host in [*hosts, "localhost", "127.0.0.1"]]
        host = f"[{hosts[0]}]" if ":" in hosts[0] else hosts[0]
        with staged(fleet) as scratch:
            scratch.mkdir(0o700)
            key = ec.generate_private_key(ec.SECP256R1())
            name = _name(f"Wildsign fleet {x509.random_serial_number() % 10**8}")
            usage = x509.KeyUsage(False, False, False, False, False, True, True, False, False)  # certificates and CRLs
            builder = _builder(name, name, key, is_authority=True).add_extension(usage, critical=True)
            _write_pair(scratch / "authority", key, builder.sign(key, hashes.SHA256()))
            write_atomically(scratch / "authority" / "broker.txt", f"mqtts://{host}:{port}\n".encode())

            authority = cls(scratch)
            authority._issue(scratch / "broker", "Wildsign broker", list(dict.fromkeys(names)))
            authority._write_revocations([])
            write_atomically(scratch / "broker" / "access.acl", _access_rules().encode())
            write_atomically(
                scratch / "broker" / "mosquitto.conf", _broker_configuration(fleet.absolute() / "broker", port).encode()
            )
            authority._issue(scratch / "station", STATION)
            _write_settings(scratch / "station" / "station.toml", broker=f"mqtts://localhost:{port}", state="state")
        return cls(fleet)

    def add_unit(self, **details: object) -> Path:
        try:
            new = NewUnit.model_validate({name: value for name, value in details.items() if value is not None})
        except ValidationError as error:
            raise WildsignError(
                f"A unit needs a name, --timezone, --latitude and --longitude. {first_problem(error)}."
            ) from None
        folder = self._fleet / "units" / new.unit
        if any(record.stem.casefold() == new.unit.casefold() for record in self._record("").parent.glob("*.pem")):
            raise WildsignError(f"A unit named {new.unit} exists: choose another name, or --revoke it first.")
        with staged(folder, replace_folder=True) as scratch:
            certificate = self._issue(scratch, new.unit)
            _write_settings(scratch / "unit.toml", broker=self._broker, **new.model_dump())
            write_atomically(self._record(new.unit), certificate.public_bytes(_PEM))
        return folder

    def revoke(self, unit: str) -> None:
        record = self._record(unit)
        if "/" in unit or not record.is_file():
            raise WildsignError(f"This fleet has no unit named {unit}: check the spelling.")
        earlier = x509.load_pem_x509_crl((self._fleet / "broker" / "revoked.pem").read_bytes())
        serial = x509.load_pem_x509_certificate(record.read_bytes()).serial_number
        self._write_revocations([*(entry.serial_number for entry in earlier), serial])
        record.unlink()

    def _record(self, unit: str) -> Path:
        """Kept apart from the unit's folder, which its owner may have moved to the unit."""
        return self._fleet / "authority" / "issued" / f"{unit}.pem"

    def _issue(self, folder: Path, name: str, hosts: list[x509.GeneralName] | None = None) -> x509.Certificate:
        key = ec.generate_private_key(ec.SECP256R1())
        purpose = ExtendedKeyUsageOID.SERVER_AUTH if hosts else ExtendedKeyUsageOID.CLIENT_AUTH
        builder = (
            _builder(_name(name), self._certificate.subject, key, is_authority=False)
            .add_extension(x509.ExtendedKeyUsage([purpose]), critical=False)
            .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()), critical=False)
        )
        if hosts:
            builder = builder.add_extension(x509.SubjectAlternativeName(hosts), critical=False)
        certificate = builder.sign(self._key, hashes.SHA256())
        _write_pair(folder, key, certificate)
        write_atomically(folder / "authority.pem", self._certificate.public_bytes(_PEM))
        return certificate

    def _write_revocations(self, serials: list[int]) -> None:
        now = datetime.now(timezone.utc)
        builder = (
            x509.CertificateRevocationListBuilder(self._certificate.subject)
            .last_update(VALID_FROM)
            .next_update(now + LIFETIME)
        )
        for serial in serials:
            builder = builder.add_revoked_certificate(x509.RevokedCertificateBuilder(serial, now).build())
        write_atomically(
            self._fleet / "broker" / "revoked.pem", builder.sign(self._key, hashes.SHA256()).public_bytes(_PEM)
        )


def _name(common_name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name)])


def _host_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        if not re.fullmatch(r"[A-Za-z0-9.-]{1,253}", host):
            raise WildsignError(f"{host!r} is not a host name or address: leave out mqtt:// and the port.") from None
        return x509.DNSName(host)


def _builder(
    subject: x509.Name, issuer: x509.Name, key: ec.EllipticCurvePrivateKey, is_authority: bool
) -> x509.CertificateBuilder:
    return (
        x509.CertificateBuilder(issuer, subject, key.public_key(), x509.random_serial_number())
        .not_valid_before(VALID_FROM)
        .not_valid_after(datetime.now(timezone.utc) + LIFETIME)
        .add_extension(x509.BasicConstraints(is_authority, 0 if is_authority else None), critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
    )


def _write_pair(folder: Path, key: ec.EllipticCurvePrivateKey, certificate: x509.Certificate) -> None:
    folder.mkdir(0o700, parents=True)
    secret = key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    write_atomically(folder / "key.pem", secret, SECRET)
    write_atomically(folder / "certificate.pem", certificate.public_bytes(_PEM))


def _write_settings(path: Path, **values: object) -> None:
    values |= {"authority": "authority.pem", "certificate": "certificate.pem", "key": "key.pem"}
    lines = (f"{name} = {json.dumps(value)}\n" for name, value in values.items())
    write_atomically(path, "".join(lines).encode(), SECRET)  # passwords may be added to it


def _access_rules() -> str:
    lines = [f"pattern write {topic('%u', name)}" for name in FROM_UNITS]
    lines += [f"pattern read {topic('%u', name)}" for name in FROM_STATION]
    lines += ["", f"user {STATION}", f"topic read {topic('#')}"]
    lines += [f"topic write {topic('+', name)}" for name in FROM_STATION]
    return "\n".join(lines) + "\n"


def _broker_configuration(folder: Path, port: int) -> str:
    return f"""\
# Units keep each message until the station has stored it, so the broker needs no store of its own.
persistence false
max_queued_messages 20000
max_packet_size {MAX_UPDATE_BYTES + 1000}
set_tcp_nodelay true
allow_anonymous false
acl_file {folder}/access.acl
# Started as root, Mosquitto would otherwise become a user who cannot read its key.
user {getpass.getuser()}

listener {port}
cafile {folder}/authority.pem
certfile {folder}/certificate.pem
keyfile {folder}/key.pem
crlfile {folder}/revoked.pem
require_certificate true
use_identity_as_username true
"""
