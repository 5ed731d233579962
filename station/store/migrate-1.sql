-- From format 1 to format 2.

ALTER TABLE sightings ADD COLUMN nobody INTEGER NOT NULL DEFAULT 0;
ALTER TABLE sightings ADD COLUMN count INTEGER;
ALTER TABLE sightings ADD COLUMN boxes TEXT NOT NULL DEFAULT '[]';
ALTER TABLE sightings ADD COLUMN view TEXT;
CREATE INDEX sightings_uncounted ON sightings (unit, claimed) WHERE count IS NULL AND revision = 0 AND boot IS NULL;
ALTER TABLE units ADD COLUMN held TEXT;
ALTER TABLE species_sets ADD COLUMN model TEXT;
ALTER TABLE pictures ADD COLUMN reviewed INTEGER NOT NULL DEFAULT 0;
UPDATE pictures SET reviewed = 1 WHERE (id, unit) IN (SELECT id, unit FROM sightings WHERE review IS NOT NULL)
