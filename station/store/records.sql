-- What people enter and order, and what the station keeps of its own.

CREATE TABLE facts (name TEXT PRIMARY KEY, value);

-- Each owns its camera's sightings from when it opens until the next one does.
CREATE TABLE deployments (
    number INTEGER PRIMARY KEY, unit TEXT NOT NULL, camera TEXT NOT NULL,
    cause TEXT NOT NULL,        -- first, moved, pause or entered
    since REAL NOT NULL, reported_latitude REAL, reported_longitude REAL,
    -- The rest is a person's, and wins.
    place TEXT, latitude REAL, longitude REAL, starts REAL, ends REAL,
    joined INTEGER NOT NULL DEFAULT 0,  -- to the one before
    -- A later start gives the time before it to the last place, but not across a pause.
    opens REAL AS (iif(cause = 'pause' AND starts > since, since, coalesce(starts, since)))
);
CREATE INDEX deployments_by_camera ON deployments (unit, camera);
CREATE TABLE positions (unit TEXT, camera TEXT, latitude REAL, longitude REAL, PRIMARY KEY (unit, camera));
CREATE TABLE outages (number INTEGER PRIMARY KEY, unit TEXT, camera TEXT, starts REAL, ends REAL, reason TEXT);
CREATE INDEX outages_by_camera ON outages (unit, camera);
CREATE TABLE corrections (
    number INTEGER PRIMARY KEY AUTOINCREMENT, unit TEXT, camera TEXT, boot TEXT,
    first REAL, last REAL,      -- by the clock that is corrected
    shift REAL,                 -- from what that showed, read as UTC, to the truth
    utc_offset INTEGER,
    doubted INTEGER,            -- the station had marked those times as wrong
    ongoing INTEGER             -- it holds for later times too
);
CREATE INDEX corrections_by_camera ON corrections (unit, camera);

-- What each edit replaced, so that it can be undone.
CREATE TABLE replaced (
    edit INTEGER, sighting INTEGER, review TEXT, review_count INTEGER, reviewed INTEGER, PRIMARY KEY (edit, sighting)
);
CREATE TABLE renames (old TEXT PRIMARY KEY, given TEXT NOT NULL, new TEXT NOT NULL);  -- `new` follows later renamings

-- A bundle's first lesson is its own species set.
CREATE TABLE lessons (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    bundle TEXT, species_set TEXT, made REAL, note TEXT,
    rules TEXT,                 -- JSON, as in the content
    tallies TEXT,               -- JSON: each label's visits that are told rightly, and all
    edit INTEGER NOT NULL DEFAULT 0,    -- the last that it knows of
    adopted REAL,               -- null for a preview, and once it is rolled back
    content BLOB
);
CREATE INDEX lessons_by_set ON lessons (species_set);
CREATE INDEX lessons_by_bundle ON lessons (bundle, adopted);
CREATE TABLE models (model TEXT PRIMARY KEY, encoder TEXT);
CREATE TABLE likenesses (sighting TEXT PRIMARY KEY, site_list TEXT, cosines BLOB);

-- `fetch` asks for a sighting's full frame. `unframe` has erased that, `expire` its picture too, and `delete` all of it.
CREATE TABLE orders (
    id TEXT PRIMARY KEY, unit TEXT, action TEXT,
    open INTEGER NOT NULL DEFAULT 1,    -- the unit has yet to do it
    size INTEGER, checksum INTEGER, fetched INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX orders_open ON orders (unit) WHERE open;
CREATE TABLE erased (unit TEXT, camera TEXT, boot TEXT, first REAL, last REAL);  -- when people were there, as claimed
CREATE INDEX erased_by_time ON erased (unit, camera, last);
CREATE TABLE frame_parts (id TEXT, offset INTEGER, content BLOB, UNIQUE (id, offset));

CREATE TABLE ranger_events (target TEXT, sighting TEXT, event TEXT, pictured INTEGER, PRIMARY KEY (target, sighting));
