-- All that follows from the other tables. Triggers keep it, so that no page has to scan the sightings.

CREATE INDEX notices_by_due ON notices (due);
CREATE INDEX effort_by_time ON effort (unit, camera, at);
CREATE INDEX effort_uncovered ON effort (unit, camera, at) WHERE NOT covered;
CREATE INDEX effort_adrift ON effort (unit, camera, claimed) WHERE clock = 'wrong';

CREATE VIEW owners AS SELECT number, (
    SELECT iif(
        s.clock = 'wrong' OR (s.at BETWEEN coalesce(d.starts, s.at) AND coalesce(d.ends, s.at) AND NOT EXISTS (
            SELECT 1 FROM outages o WHERE (o.unit, o.camera) = (s.unit, s.camera) AND s.at >= o.starts AND s.at < o.ends
        )), d.number, NULL)
    FROM deployments d
    WHERE (d.unit, d.camera) = (s.unit, s.camera) AND NOT d.joined AND d.opens <= s.at
    ORDER BY d.opens DESC, d.number DESC LIMIT 1
) AS owner FROM sightings s;

-- An event lasts until 30 minutes pass without that label (O'Brien 2003). No visit is longer than a day.
CREATE VIEW beginnings AS SELECT number, deployment IS NOT NULL AND NOT EXISTS (
    SELECT 1 FROM sightings e WHERE (e.deployment, e.label, e.moment) = (s.deployment, s.label, s.moment)
        AND e.number < s.number
) AND (
    SELECT 1 FROM sightings e WHERE e.deployment = s.deployment AND e.label = s.label
        AND e.moment >= s.moment - 86400 AND e.moment < s.moment AND e.moment + e.duration + 1800 >= s.moment
    ORDER BY e.moment DESC LIMIT 1
) IS NULL AS is_first FROM sightings s;

UPDATE sightings SET deployment = (SELECT owner FROM owners WHERE number = sightings.number);
CREATE INDEX sightings_by_event ON sightings (deployment, label, moment) WHERE deployment IS NOT NULL;
UPDATE sightings SET begins = 1 WHERE (SELECT is_first FROM beginnings WHERE number = sightings.number);
CREATE INDEX sightings_by_deployment ON sightings (deployment, at, sequence) WHERE deployment IS NOT NULL;
CREATE INDEX sightings_outside ON sightings (unit, camera, at) WHERE deployment IS NULL;
CREATE INDEX sightings_reviewed ON sightings (label, at) WHERE review IS NOT NULL;
CREATE INDEX sightings_edited ON sightings (edit) WHERE edit > 0;
CREATE INDEX sightings_drawn ON sightings (drawn) WHERE drawn IS NOT NULL;
CREATE INDEX sightings_corrected ON sightings (correction) WHERE correction IS NOT NULL;
CREATE INDEX IF NOT EXISTS sightings_by_time ON sightings (at, sequence);
CREATE INDEX IF NOT EXISTS sightings_by_unit ON sightings (unit, at, sequence);
CREATE INDEX IF NOT EXISTS sightings_by_label ON sightings (label, at, sequence);
CREATE INDEX IF NOT EXISTS sightings_by_both ON sightings (unit, label, at, sequence);
CREATE INDEX IF NOT EXISTS sightings_by_sequence ON sightings (unit, sequence);
CREATE INDEX IF NOT EXISTS sightings_adrift ON sightings (unit, at) WHERE clock = 'wrong';
CREATE INDEX IF NOT EXISTS sightings_uncounted ON sightings (unit, claimed)
    WHERE count IS NULL AND revision = 0 AND boot IS NULL;

-- By local hour. Unit '' is all units. `visits` are those `listed` that have a time and a deployment.
CREATE TABLE tallies (
    unit TEXT, hour INTEGER, label TEXT, listed INTEGER, visits INTEGER, PRIMARY KEY (unit, hour, label)
) WITHOUT ROWID;
CREATE TABLE events (
    label TEXT, deployment INTEGER, day INTEGER, events INTEGER, PRIMARY KEY (label, deployment, day)
) WITHOUT ROWID;
CREATE TABLE labels (label TEXT PRIMARY KEY, listed INTEGER) WITHOUT ROWID;

CREATE VIEW tally (unit, local_time, label, deployment, listed, visits, events) AS SELECT 0, 0, 0, 0, 0, 0, 0 WHERE 0;
CREATE TRIGGER tally_adds INSTEAD OF INSERT ON tally BEGIN
    INSERT INTO labels SELECT new.label, new.listed WHERE new.listed
    ON CONFLICT DO UPDATE SET listed = listed + excluded.listed;
    INSERT INTO tallies SELECT scope, CAST(new.local_time / 3600 AS INTEGER), new.label, new.listed, new.visits
    FROM (SELECT new.unit AS scope UNION ALL SELECT '') WHERE new.listed OR new.visits
    ON CONFLICT DO UPDATE SET listed = listed + excluded.listed, visits = visits + excluded.visits;
    INSERT INTO events SELECT new.label, new.deployment, CAST(new.local_time / 86400 AS INTEGER), new.events
    WHERE new.events ON CONFLICT DO UPDATE SET events = events + excluded.events;
END;
INSERT INTO tally SELECT unit, at + utc_offset, label, deployment, 1, counted, counted AND begins
FROM (SELECT *, deployment IS NOT NULL AND clock != 'wrong' AS counted FROM sightings);

-- Inserting into this finds again which sightings begin an event, from a moment on.
CREATE VIEW regroup (deployment, label, moment, number, duration) AS SELECT 0, 0, 0, 0, 0 WHERE 0;
CREATE TRIGGER regroup_from INSTEAD OF INSERT ON regroup WHEN new.deployment IS NOT NULL BEGIN
    UPDATE sightings SET begins = NOT begins WHERE number IN (
        -- A whole card without times is of one moment, and only the first of those can begin anything.
        SELECT * FROM (
            SELECT number FROM sightings WHERE (deployment, label, moment) = (new.deployment, new.label, new.moment)
                AND number >= new.number ORDER BY number LIMIT 2)
        UNION ALL SELECT number FROM sightings WHERE deployment = new.deployment AND label = new.label
            AND moment > new.moment AND moment <= new.moment + new.duration + 1800
    ) AND begins != (SELECT is_first FROM beginnings WHERE number = sightings.number);
END;

CREATE TRIGGER sighting_added AFTER INSERT ON sightings BEGIN
    INSERT INTO tally VALUES (new.unit, new.at + new.utc_offset, new.label, NULL, 1, 0, 0);
    UPDATE sightings SET deployment = (SELECT owner FROM owners WHERE number = new.number) WHERE number = new.number;
END;
CREATE TRIGGER sighting_retimed AFTER UPDATE OF at, clock ON sightings BEGIN
    UPDATE sightings SET deployment = (SELECT owner FROM owners WHERE number = new.number) WHERE number = new.number;
END;
CREATE TRIGGER sighting_regrouped AFTER UPDATE OF deployment, label, at, clock, duration ON sightings
WHEN (old.deployment, old.label, old.moment, old.duration) IS NOT (new.deployment, new.label, new.moment, new.duration)
BEGIN
    INSERT INTO regroup VALUES (old.deployment, old.label, old.moment, old.number, old.duration);
    INSERT INTO regroup SELECT deployment, label, moment, number, duration FROM sightings WHERE number = new.number;
END;
CREATE TRIGGER sighting_changed AFTER UPDATE OF deployment, begins, label, at, utc_offset, clock ON sightings BEGIN
    INSERT INTO tally SELECT new.unit, local_time, label, deployment, sign * moved, sign * counted, sign * (counted AND begins)
    FROM (
        SELECT -1 AS sign, old.at + old.utc_offset AS local_time, old.label AS label, old.deployment AS deployment,
            old.deployment IS NOT NULL AND old.clock != 'wrong' AS counted, old.begins AS begins
        UNION ALL SELECT 1, new.at + new.utc_offset, new.label, new.deployment,
            new.deployment IS NOT NULL AND new.clock != 'wrong', new.begins
    ), (SELECT (old.at + old.utc_offset, old.label) IS NOT (new.at + new.utc_offset, new.label) AS moved);
END;
CREATE TRIGGER sighting_deleted AFTER DELETE ON sightings BEGIN
    INSERT INTO tally SELECT old.unit, old.at + old.utc_offset, old.label, old.deployment, -1, -counted, -(counted AND old.begins)
    FROM (SELECT old.deployment IS NOT NULL AND old.clock != 'wrong' AS counted);
    INSERT INTO regroup VALUES (old.deployment, old.label, old.moment, old.number, old.duration);
END;
