import stat
import time
from contextlib import closing
from datetime import timedelta

import pytest

from edge.settings import UnitSettings
from station import provision
from tests.support.processes import Mosquitto, eventually, free_port, wildsign
from tests.support.records import alert
from wildsign.link import Link
from wildsign.settings import load_settings

PLACE = {"latitude": -1.29, "longitude": 36.82, "timezone": "Africa/Nairobi"}


def make_fleet(folder):
    authority = provision.Authority.create(folder, ["127.0.0.1"], port := free_port())
    for unit in ("ridge", "valley"):
        authority.add_unit(unit=unit, **PLACE)
    configuration = folder / "broker" / "mosquitto.conf"
    configuration.write_text(configuration.read_text().replace(f"listener {port}", f"listener {port} 127.0.0.1"))
    return {"configuration": configuration, "port": port}


@pytest.fixture
def fleet(tmp_path):
    return tmp_path / "fleet"


@pytest.fixture
def broker(fleet, processes):
    return Mosquitto(processes, **make_fleet(fleet)).start()


def link_of(fleet, unit, heard=None, **changes):
    settings = load_settings(UnitSettings, fleet / "units" / unit / "unit.toml", bundle="", source="", state="")
    topics = ["wildsign/#", "wildsign/ridge/acks", "wildsign/valley/acks"]
    link = Link(settings.model_copy(update=changes), topics, lambda name, *_: heard.append(name))
    link.start()
    eventually(lambda: link.connected.is_set() or link.problem)
    return closing(link)


def refusal(*arguments, **changes):
    with link_of(*arguments, **changes) as link:
        assert not link.connected.is_set()
        return link.problem


def test_the_command_makes_a_folder_to_copy_with_private_secrets(fleet):
    wildsign("provision", fleet, "--host", "camp.example")
    assert "--timezone" in wildsign("provision", fleet, "--unit", "ridge", fails=True).stderr
    flags = [f"--{name}={value}" for name, value in PLACE.items()]
    wildsign("provision", fleet, "--unit", "ridge", *flags)
    assert "exists" in wildsign("provision", fleet, "--unit", "Ridge", *flags, fails=True).stderr
    assert "exists" in wildsign("provision", fleet, "--host", "camp.example", fails=True).stderr
    secrets = [path for path in fleet.rglob("*") if path.is_file() and b"PRIVATE KEY" in path.read_bytes()]
    assert [stat.S_IMODE(path.stat().st_mode) for path in secrets] == [0o600] * 4
    assert 'broker = "mqtts://camp.example:8883"' in (fleet / "units/ridge/unit.toml").read_text()


def test_a_unit_writes_and_reads_only_its_own_topics(fleet, broker, processes):
    station = processes.station("--config", fleet / "station" / "station.toml")
    ridge_heard, valley_heard = [], []
    with link_of(fleet, "ridge", ridge_heard) as ridge, link_of(fleet, "valley", valley_heard) as valley:
        valley.publish("wildsign/ridge/alerts", alert(1).encode())
        valley.publish("wildsign/ridge/acks", b"{}")
        valley.publish("wildsign/valley/alerts", alert(2).encode())
        eventually(lambda: valley_heard)
        assert ridge_heard == []
        ridge.publish("wildsign/ridge/alerts", alert(3).encode())
        eventually(lambda: ridge_heard)
        time.sleep(0.2)
    assert [(one["unit"], one["sequence"]) for one in station.sightings()] == [("ridge", 3), ("valley", 2)]
    assert (set(ridge_heard), set(valley_heard)) == ({"wildsign/ridge/acks"}, {"wildsign/valley/acks"})


def test_strangers_are_refused_and_told_why(fleet, broker, tmp_path):
    make_fleet(tmp_path / "other")
    other = tmp_path / "other" / "units" / "ridge"
    assert "not trusted" in refusal(fleet, "ridge", authority=other / "authority.pem")
    assert "our certificate" in refusal(fleet, "ridge", certificate=other / "certificate.pem", key=other / "key.pem")
    assert "our certificate" in refusal(fleet, "ridge", certificate=None, key=None)
    plain = {"broker": broker.url, "authority": None, "certificate": None, "key": None}
    assert "mqtts://" in refusal(fleet, "ridge", **plain)


def test_a_revoked_unit_is_refused_and_its_name_can_be_used_again(fleet, broker):
    wildsign("provision", fleet, "--revoke", "ridge")
    broker.kill()
    broker.start()
    assert "revoked" in refusal(fleet, "ridge")
    provision.Authority(fleet).add_unit(unit="ridge", **PLACE)
    for unit in ("ridge", "valley"):
        with link_of(fleet, unit) as link:
            assert link.connected.is_set()


def test_a_certificate_out_of_date_names_the_clock(fleet, processes, monkeypatch):
    monkeypatch.setattr(provision, "LIFETIME", timedelta(days=-1))
    Mosquitto(processes, **make_fleet(fleet)).start()
    assert "has expired, by this clock" in refusal(fleet, "ridge")


def test_doctor_checks_a_provisioned_unit_from_lens_to_station(fleet, broker, processes, bundle_path, training):
    state = fleet / "state"
    flags = "doctor", "--config", fleet / "units/ridge/unit.toml", "--bundle", bundle_path, "--state", state, "--source"
    station = processes.station("--config", fleet / "station" / "station.toml")
    lines = wildsign(*flags, training).stdout.splitlines()
    checks = ["disk", "clock", "camera", "bundle", "engine", "broker", "certificate", "test"]
    assert [line.split()[:2] for line in lines] == [["ok", check] for check in checks]
    assert ((state / "test-frame.jpg").exists(), station.sightings()) == (True, [])
    broker.kill()
    failures = [line for line in wildsign(*flags, "nowhere", fails=True).stdout.splitlines() if "FAILED" in line]
    assert [("check the" in line) for line in failures] == [True, True]
