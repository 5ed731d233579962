from tests.support.faults import run_faults


def test_no_alert_is_lost_or_doubled_under_overlapping_faults(tmp_path):
    counts = run_faults(tmp_path, alerts=600, faults=12, seed=1)
    assert (counts["lost"], counts["twice"]) == (0, 0)
    assert counts["overlapping"] >= 5


def test_without_the_stations_acknowledgement_the_same_run_loses_alerts(tmp_path):
    assert run_faults(tmp_path, alerts=600, faults=12, seed=1, acknowledged_by="broker")["lost"] > 0
