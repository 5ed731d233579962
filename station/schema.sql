-- Times are seconds since 1970. `at` is the best estimate of when something happened.

CREATE TABLE sightings (
    number INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    revision INTEGER NOT NULL,
    unit TEXT NOT NULL,
    camera TEXT NOT NULL,
    outcome TEXT NOT NULL,
    species TEXT,
    nearest TEXT,
    score REAL,
    typicality REAL,
    duration REAL NOT NULL,
    species_set TEXT NOT NULL,
    sequence INTEGER NOT NULL,
    claimed REAL NOT NULL,      -- by the unit's clock
    utc_offset INTEGER NOT NULL,
    boot TEXT,
    uptime REAL,
    at REAL NOT NULL,
    clock TEXT NOT NULL,        -- right, mended, wrong, or file where the camera recorded no time
    received REAL NOT NULL,
    review TEXT,                -- a person's label, beside the machine's
    label TEXT NOT NULL,        -- the review, else the species, else the outcome
    nobody INTEGER NOT NULL DEFAULT 0,  -- a detector found no person or vehicle in its episode
    count INTEGER,              -- null where the unit did not count
    boxes TEXT NOT NULL DEFAULT '[]',   -- JSON, as shares of the frame
    view TEXT                   -- the part of the frame that its picture shows
);
CREATE INDEX sightings_by_time ON sightings (at, sequence);
CREATE INDEX sightings_by_unit ON sightings (unit, at, sequence);
CREATE INDEX sightings_by_label ON sightings (label, at, sequence);
CREATE INDEX sightings_by_both ON sightings (unit, label, at, sequence);
CREATE INDEX sightings_by_sequence ON sightings (unit, sequence);
CREATE INDEX sightings_uncounted ON sightings (unit, claimed) WHERE count IS NULL AND revision = 0 AND boot IS NULL;
CREATE INDEX sightings_adrift ON sightings (unit, at) WHERE clock = 'wrong';

-- Counts for the charts, kept by triggers so that no page has to scan the sightings. Unit '' is all units.
CREATE TABLE tallies (
    unit TEXT, hour INTEGER, label TEXT, visits INTEGER, PRIMARY KEY (unit, hour, label)
) WITHOUT ROWID;
CREATE TABLE labels (label TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE VIEW tally (unit, local_time, label, clock, visits) AS SELECT 0, 0, 0, 0, 0 WHERE 0;
CREATE TRIGGER tally_adds INSTEAD OF INSERT ON tally BEGIN
    INSERT INTO labels VALUES (new.label) ON CONFLICT DO NOTHING;
    INSERT INTO tallies
    SELECT scope, CAST(new.local_time / 3600 AS INTEGER), new.label, new.visits
    FROM (SELECT new.unit AS scope UNION ALL SELECT '') WHERE new.clock != 'wrong'
    ON CONFLICT DO UPDATE SET visits = visits + excluded.visits;
END;
CREATE TRIGGER sighting_added AFTER INSERT ON sightings BEGIN
    INSERT INTO tally VALUES (new.unit, new.at + new.utc_offset, new.label, new.clock, 1);
END;
CREATE TRIGGER sighting_changed AFTER UPDATE OF at, utc_offset, label, clock ON sightings BEGIN
    INSERT INTO tally VALUES (old.unit, old.at + old.utc_offset, old.label, old.clock, -1);
    INSERT INTO tally VALUES (new.unit, new.at + new.utc_offset, new.label, new.clock, 1);
END;

-- These may arrive before their alert. The unit is part of the key, so that none can replace another's.
CREATE TABLE pictures (
    id TEXT, unit TEXT, jpeg BLOB NOT NULL,
    reviewed INTEGER NOT NULL DEFAULT 0,  -- this very picture was there when a person labelled its sighting
    UNIQUE (id, unit)
);
CREATE TABLE features (id TEXT, unit TEXT, payload BLOB NOT NULL, UNIQUE (id, unit));

CREATE TABLE effort (
    id TEXT, unit TEXT, revision INTEGER, camera TEXT, duration REAL,
    claimed REAL, utc_offset INTEGER, boot TEXT, uptime REAL, at REAL, clock TEXT,
    PRIMARY KEY (unit, id)
);
CREATE TABLE boots (unit TEXT, boot TEXT, began REAL, PRIMARY KEY (unit, boot));
CREATE TABLE places (unit TEXT, since REAL, latitude REAL, longitude REAL, by_hand INTEGER, PRIMARY KEY (unit, since));

CREATE TABLE units (
    unit TEXT PRIMARY KEY,
    heard REAL,
    state TEXT,
    wake REAL,
    health TEXT,
    clock_error REAL,
    earlier_run TEXT,
    twin_seen REAL,             -- when two units last spoke under this name
    newer_seen REAL,            -- when it last sent a format newer than ours
    wanted_set TEXT,
    previous_set TEXT,
    told_silent REAL,           -- the value of `heard` for which its silence was notified
    held TEXT                   -- what waits for its next day's budget
);
CREATE TABLE rejects (number INTEGER PRIMARY KEY, received REAL, unit TEXT, topic TEXT, reason TEXT, payload BLOB);

CREATE TABLE notices (
    number INTEGER PRIMARY KEY, target TEXT, title TEXT, body TEXT, sighting TEXT,
    failures INTEGER NOT NULL DEFAULT 0, due REAL NOT NULL DEFAULT 0
);
CREATE INDEX notices_by_due ON notices (due);
CREATE TABLE cooldowns (rule TEXT, unit TEXT, label TEXT, at REAL, PRIMARY KEY (rule, unit, label));

-- Each species set that this station can send. A lesson's `parent` is the set that it was taught on.
CREATE TABLE species_sets (
    id TEXT PRIMARY KEY, parent TEXT, made REAL, note TEXT, effects TEXT, content BLOB,
    adopted REAL,               -- when it last became the current set
    model TEXT                  -- the only one that can run it
);
CREATE TABLE lessons (species_set TEXT, sighting TEXT, label TEXT, PRIMARY KEY (species_set, sighting))
