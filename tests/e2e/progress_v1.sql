-- A progress.db of version 1. Both files hold the bytes 0 to 255, and "half" was stopped after 2 items.
PRAGMA application_id = 1347637330;
PRAGMA user_version = 1;
CREATE TABLE files (
  source TEXT NOT NULL, path TEXT NOT NULL, series INTEGER NOT NULL,
  first_opened_ns INTEGER NOT NULL, size_bytes INTEGER NOT NULL, modified_ns INTEGER NOT NULL,
  sample_hash INTEGER NOT NULL, is_done INTEGER NOT NULL,
  PRIMARY KEY (source, path)) WITHOUT ROWID;
CREATE TABLE marks (
  series INTEGER NOT NULL, sink TEXT NOT NULL, from_number INTEGER NOT NULL,
  is_exact INTEGER NOT NULL,
  PRIMARY KEY (series, sink)) WITHOUT ROWID;
INSERT INTO files VALUES
  ('all/done', 'in/done', 1, 1772357400000000000, 256, 0, 4774620800949106213, 1),
  ('all/half', 'in/half', 2, 1772357400000000000, 256, 0, 4774620800949106213, 0);
INSERT INTO marks VALUES (1, 'out', 67174401, 1), (2, 'out', 16908289, 1);
