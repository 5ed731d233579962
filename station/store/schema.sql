-- What was received or entered. derived.sql has all that follows from it.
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
    claimed REAL NOT NULL,      -- by the unit's or the camera's clock
    utc_offset INTEGER NOT NULL,
    boot TEXT,
    uptime REAL,
    at REAL NOT NULL,
    clock TEXT NOT NULL,        -- right, mended, wrong, corrected, or file where the camera recorded no time
    received REAL NOT NULL,
    review TEXT,                -- a person's label, beside the machine's
    label TEXT NOT NULL,        -- the review, else the species, else the outcome; after any renaming
    nobody INTEGER NOT NULL DEFAULT 0,  -- a detector found no person or vehicle in its episode
    count INTEGER,              -- null where the unit did not count
    boxes TEXT NOT NULL DEFAULT '[]',   -- JSON, as shares of the frame
    view TEXT,                  -- the part of the frame that its picture shows
    rule TEXT NOT NULL DEFAULT '',
    clarity REAL,
    infrared INTEGER NOT NULL DEFAULT 0,
    review_count INTEGER,
    edit INTEGER NOT NULL DEFAULT 0,    -- the number of the last change to its review
    drawn INTEGER,              -- the round in which it was drawn at random to be checked
    correction INTEGER,         -- of its time; the next three are what that replaced
    uncorrected_at REAL,
    uncorrected_offset INTEGER,
    uncorrected_clock TEXT,
    deployment INTEGER,         -- null outside every deployment, and while one was out of action
    begins INTEGER NOT NULL DEFAULT 0,  -- an independent event
    moment REAL AS (iif(clock = 'wrong', claimed, at))  -- even a wrong clock tells how far apart two visits were
);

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
    watched REAL,               -- the duration, less any that lay in the future when it came
    received REAL,
    by_wakes INTEGER NOT NULL DEFAULT 0,
    covered INTEGER NOT NULL DEFAULT 0, -- it lies within effort by wakes, and so adds nothing
    correction INTEGER, uncorrected_at REAL, uncorrected_offset INTEGER, uncorrected_clock TEXT,
    PRIMARY KEY (unit, id)
);
CREATE TABLE boots (
    unit TEXT, boot TEXT, began REAL,
    agreed INTEGER NOT NULL DEFAULT 0,  -- the unit's clock and the station's both said so
    PRIMARY KEY (unit, boot)
);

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
    told_silent REAL,           -- the value of `heard` for which its silence was notified
    held TEXT,                  -- what waits for its next day's budget
    earlier_install TEXT,
    retired REAL,
    serial INTEGER NOT NULL DEFAULT 0,  -- commits that it was answered for
    lesson INTEGER,             -- the one that a person chose for it
    ordered REAL,               -- when; null once it runs that
    lesson_before INTEGER
);
CREATE TABLE rejects (number INTEGER PRIMARY KEY, received REAL, unit TEXT, topic TEXT, reason TEXT, payload BLOB);

CREATE TABLE notices (
    number INTEGER PRIMARY KEY, target TEXT, title TEXT, body TEXT, sighting TEXT,
    failures INTEGER NOT NULL DEFAULT 0, due REAL NOT NULL DEFAULT 0,
    pictured INTEGER NOT NULL DEFAULT 1,
    reached TEXT NOT NULL DEFAULT '[]'  -- JSON: which of its URL's recipients have it
);
CREATE TABLE cooldowns (rule TEXT, unit TEXT, label TEXT, at REAL, PRIMARY KEY (rule, unit, label));
