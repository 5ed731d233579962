-- From format 2 to format 3. records.sql runs between the two halves, and derived.sql after them.

DROP TRIGGER sighting_added;
DROP TRIGGER sighting_changed;
DROP VIEW tally;
DROP TABLE tallies;
DROP TABLE labels;
DROP INDEX notices_by_due;
ALTER TABLE lessons RENAME TO taught;

-- records.sql

ALTER TABLE sightings ADD COLUMN rule TEXT NOT NULL DEFAULT '';
ALTER TABLE sightings ADD COLUMN clarity REAL;
ALTER TABLE sightings ADD COLUMN infrared INTEGER NOT NULL DEFAULT 0;
ALTER TABLE sightings ADD COLUMN review_count INTEGER;
ALTER TABLE sightings ADD COLUMN edit INTEGER NOT NULL DEFAULT 0;
ALTER TABLE sightings ADD COLUMN drawn INTEGER;
ALTER TABLE sightings ADD COLUMN correction INTEGER;
ALTER TABLE sightings ADD COLUMN uncorrected_at REAL;
ALTER TABLE sightings ADD COLUMN uncorrected_offset INTEGER;
ALTER TABLE sightings ADD COLUMN uncorrected_clock TEXT;
ALTER TABLE sightings ADD COLUMN deployment INTEGER;
ALTER TABLE sightings ADD COLUMN begins INTEGER NOT NULL DEFAULT 0;
ALTER TABLE sightings ADD COLUMN moment REAL AS (iif(clock = 'wrong', claimed, at));
ALTER TABLE effort ADD COLUMN watched REAL;
ALTER TABLE effort ADD COLUMN received REAL;
ALTER TABLE effort ADD COLUMN by_wakes INTEGER NOT NULL DEFAULT 0;
ALTER TABLE effort ADD COLUMN covered INTEGER NOT NULL DEFAULT 0;
ALTER TABLE effort ADD COLUMN correction INTEGER;
ALTER TABLE effort ADD COLUMN uncorrected_at REAL;
ALTER TABLE effort ADD COLUMN uncorrected_offset INTEGER;
ALTER TABLE effort ADD COLUMN uncorrected_clock TEXT;
ALTER TABLE boots ADD COLUMN agreed INTEGER NOT NULL DEFAULT 0;
ALTER TABLE units DROP COLUMN wanted_set;
ALTER TABLE units DROP COLUMN previous_set;
ALTER TABLE units ADD COLUMN earlier_install TEXT;
ALTER TABLE units ADD COLUMN retired REAL;
ALTER TABLE units ADD COLUMN serial INTEGER NOT NULL DEFAULT 0;
ALTER TABLE units ADD COLUMN lesson INTEGER;
ALTER TABLE units ADD COLUMN ordered REAL;
ALTER TABLE units ADD COLUMN lesson_before INTEGER;
ALTER TABLE notices ADD COLUMN pictured INTEGER NOT NULL DEFAULT 1;
ALTER TABLE notices ADD COLUMN reached TEXT NOT NULL DEFAULT '[]';

UPDATE effort SET received = coalesce((SELECT heard FROM units WHERE unit = effort.unit), at + duration);
UPDATE effort SET watched = iif(clock = 'right' AND at + duration > received + 93600, max(received - at, 0), duration);
UPDATE boots SET agreed = 1 WHERE (unit, boot) IN (SELECT unit, boot FROM effort WHERE clock = 'right');

-- Every camera of a unit was at each of its places. Those within 30 m of the one before were one place.
CREATE TEMP TABLE cameras AS SELECT DISTINCT unit, camera FROM sightings UNION SELECT unit, camera FROM effort;
INSERT INTO deployments (unit, camera, cause, since, reported_latitude, reported_longitude, latitude, longitude)
SELECT unit, camera, iif(north IS NULL, 'first', iif(by_hand, 'entered', 'moved')), iif(north IS NULL, -1e18, since),
    iif(by_hand, NULL, latitude), iif(by_hand, NULL, longitude), iif(by_hand, latitude, NULL), iif(by_hand, longitude, NULL)
FROM cameras LEFT JOIN (
    SELECT *, latitude - lag(latitude) OVER earlier AS north,
        (longitude - lag(longitude) OVER earlier) * (1 - latitude * latitude / 8100) AS east
    FROM places WINDOW earlier AS (PARTITION BY unit ORDER BY since)
) USING (unit) WHERE north IS NULL OR (north * north + east * east) * 111195 * 111195 > 900 ORDER BY unit, camera, since;
INSERT INTO positions SELECT unit, camera, latitude, longitude FROM cameras JOIN (
    SELECT unit, latitude, longitude, max(since) FROM places WHERE NOT by_hand GROUP BY unit
) USING (unit);
DROP TABLE cameras;
DROP TABLE places;

-- A lesson's labels become its visits' own, and of each line of lessons the current one stays adopted.
UPDATE sightings SET (review, label) = (
    SELECT t.label, t.label FROM taught t JOIN species_sets s ON s.id = t.species_set
    WHERE t.sighting = sightings.id AND s.adopted ORDER BY s.adopted DESC LIMIT 1
) WHERE review IS NULL AND id IN (SELECT sighting FROM taught JOIN species_sets s ON s.id = species_set WHERE adopted);
UPDATE sightings SET edit = 1 WHERE review IS NOT NULL;
INSERT INTO facts VALUES ('edit', 1);
WITH RECURSIVE line(id, bundle) AS (
    SELECT id, id FROM species_sets WHERE parent IS NULL
    UNION SELECT s.id, bundle FROM species_sets s JOIN line ON s.parent = line.id
)
INSERT INTO lessons (bundle, species_set, made, note, content, adopted)
SELECT bundle, id, made, note, content, adopted FROM species_sets JOIN line USING (id) ORDER BY made;
DROP TABLE taught;
DROP TABLE species_sets;
