"""The station's pages from elsewhere."""

import os
import subprocess
import sys
import urllib.error
import urllib.request
from contextlib import closing

import pytest
from playwright.sync_api import expect

from station.provision import Authority
from station.store.database import connect
from station.store.sightings import last_number
from tests.support.processes import eventually, fetch, free_port, is_listening, needs
from tests.support.records import alert

PASSWORD = "stone river lantern"
NGINX = """daemon off; master_process off; pid {folder}/nginx.pid; error_log stderr; events {{}}
http {{ access_log off; server {{
    listen 127.0.0.1:{port} ssl; ssl_certificate {keys}/certificate.pem; ssl_certificate_key {keys}/key.pem;
    location / {{ proxy_pass {station}; {headers} }}
}} }}"""


@pytest.fixture
def start(processes, broker, tmp_path):
    def start(password, listen="127.0.0.1:0"):
        (tmp_path / "station.toml").write_text(
            f'state = "state"\npassword = "{password}"' if password else 'state = "state"'
        )
        station = processes.station("--broker", broker.url, "--config", tmp_path / "station.toml", "--listen", listen)
        where = "-h", "127.0.0.1", "-p", broker.port, "-t", "wildsign/ridge/alerts"
        processes.start("mosquitto_pub", *where, "-m", alert().encode().decode()).wait()
        with closing(connect(tmp_path / "state")) as database:
            eventually(lambda: last_number(database))
        return station

    return start


def proxy(processes, station, headers=""):
    folder, port = processes.folder, free_port()
    Authority.create(folder / "fleet", ["localhost"], 8883)
    values = {
        "folder": folder,
        "port": port,
        "keys": folder / "fleet" / "broker",
        "station": station.url,
        "headers": headers,
    }
    (folder / "nginx.conf").write_text(NGINX.format(**values))
    processes.start(needs("nginx"), "-e", "stderr", "-c", folder / "nginx.conf")
    eventually(lambda: is_listening(port))
    return f"https://localhost:{port}/"


def signed_in(browser, password):
    return browser.new_page(ignore_https_errors=True, http_credentials={"username": "ranger", "password": password})


def test_labelling_through_a_tls_proxy_that_rewrites_the_host(start, processes, browser):
    url, page = proxy(processes, start(PASSWORD)), signed_in(browser, PASSWORD)
    page.goto(url)
    page.locator(".card").get_by_role("button", name="Confirm").click()
    expect(page.locator(".card")).to_contain_text("confirmed")
    page.locator(".card .picture").click()
    page.get_by_role("button", name="vehicle").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("vehicle")
    assert page.url.startswith(url)


def test_a_proxy_does_not_make_strangers_local(start, processes, browser):
    url = proxy(processes, start(None), "proxy_set_header X-Forwarded-For 192.0.2.7;")
    assert browser.new_page(ignore_https_errors=True).goto(url).status == 403


def test_a_tab_left_open_says_so_and_does_not_lock_out_the_new_password(start, browser):
    listen = f"127.0.0.1:{free_port()}"
    station, old = start(PASSWORD, listen), signed_in(browser, PASSWORD)
    old.goto(station.url)
    station.terminate()
    station.wait()
    start("another long phrase", listen)
    assert (
        old.evaluate("() => Promise.all([...Array(15)].map(async () => (await fetch('/cards')).status))") == [401] * 15
    )
    expect(old.get_by_role("alert")).to_contain_text("The password has changed")
    assert signed_in(browser, "another long phrase").goto(station.url).status == 200


@pytest.fixture
def second_host():
    """A network namespace at the other end of a virtual cable."""
    name, ip = f"ws{os.getpid()}", needs("ip")
    if subprocess.run([ip, "netns", "add", name], capture_output=True).returncode:
        pytest.skip("needs root, for a network namespace")
    try:
        for command in (
            f"link add {name} type veth peer name far netns {name}",
            f"address add 198.18.77.1/30 dev {name}",
            f"link set {name} up",
            f"-n {name} address add 198.18.77.2/30 dev far",
            f"-n {name} link set far up",
        ):
            subprocess.run([ip, *command.split()], check=True)
        yield [ip, "netns", "exec", name]
    finally:
        subprocess.run([ip, "netns", "delete", name], check=True)


def test_a_second_host_needs_the_password(second_host, start):
    port = free_port()
    start(PASSWORD, f"198.18.77.1:{port}")

    def status(password):
        code = f"""if True:
            import base64, http.client
            link = http.client.HTTPConnection("198.18.77.1", {port}, timeout=20)
            headers = {{"Authorization": b"Basic " + base64.b64encode(b":{password}")}}
            link.request("GET", "/api/sightings", headers=headers)
            answer = link.getresponse()
            print(answer.status, b"fox" in answer.read())"""
        return subprocess.check_output([*second_host, sys.executable, "-c", code], text=True).split()

    assert [status("a guess"), status(PASSWORD)] == [["401", "False"], ["200", "True"]]


def test_another_sites_name_cannot_be_hidden_by_a_proxys_header(start):
    request = urllib.request.Request(start(None).url, headers={"Host": "evil.example", "X-Forwarded-Host": "localhost"})
    with pytest.raises(urllib.error.HTTPError, match="403"):
        fetch(request)
