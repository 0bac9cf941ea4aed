-- A history of version 1, which every later release must open. Never change this file.
PRAGMA page_size = 4096;
PRAGMA auto_vacuum = INCREMENTAL;
PRAGMA journal_mode = WAL;
PRAGMA application_id = 1347635273;
PRAGMA user_version = 1;
CREATE TABLE kinds (
  kind INTEGER PRIMARY KEY, source TEXT NOT NULL, pipeline TEXT NOT NULL, stage TEXT NOT NULL,
  labels TEXT NOT NULL, event TEXT NOT NULL, line TEXT NOT NULL, zone TEXT NOT NULL,
  rule TEXT NOT NULL, direction TEXT NOT NULL, label TEXT NOT NULL, reason TEXT NOT NULL,
  state TEXT NOT NULL,
  UNIQUE (source, pipeline, stage, labels, event, line, zone, rule, direction, label, reason,
          state));
CREATE TABLE events (
  number INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, kind INTEGER NOT NULL,
  time_us INTEGER NOT NULL, stored_us INTEGER NOT NULL, record TEXT NOT NULL);
CREATE INDEX events_by_time ON events (time_us, number, kind);
CREATE INDEX events_by_kind ON events (kind, time_us);
CREATE INDEX events_by_age ON events (stored_us);
CREATE TABLE pictures (number INTEGER PRIMARY KEY, jpeg BLOB NOT NULL);
CREATE TABLE clips (number INTEGER PRIMARY KEY, source TEXT NOT NULL, path TEXT NOT NULL);
CREATE TABLE links (
  clip INTEGER NOT NULL, id TEXT NOT NULL, PRIMARY KEY (clip, id)) WITHOUT ROWID;
CREATE INDEX links_by_id ON links (id);
CREATE TABLE counts (
  span_s INTEGER NOT NULL, start_s INTEGER NOT NULL, kind INTEGER NOT NULL, count INTEGER NOT NULL,
  PRIMARY KEY (span_s, start_s, kind)) WITHOUT ROWID;

CREATE TRIGGER event_added AFTER INSERT ON events BEGIN
  INSERT INTO counts VALUES
    (3600, new.time_us / 3600000000 * 3600, new.kind, 1),
    (900, new.time_us / 900000000 * 900, new.kind, 1),
    (60, new.time_us / 60000000 * 60, new.kind, 1)
    ON CONFLICT DO UPDATE SET count = count + 1;
END;
CREATE TRIGGER event_deleted AFTER DELETE ON events BEGIN
  UPDATE counts SET count = count - 1
    WHERE span_s = 3600 AND start_s = old.time_us / 3600000000 * 3600 AND kind = old.kind;
  UPDATE counts SET count = count - 1
    WHERE span_s = 900 AND start_s = old.time_us / 900000000 * 900 AND kind = old.kind;
  UPDATE counts SET count = count - 1
    WHERE span_s = 60 AND start_s = old.time_us / 60000000 * 60 AND kind = old.kind;
  DELETE FROM pictures WHERE number = old.number;
  DELETE FROM clips WHERE number = old.number;
  DELETE FROM links WHERE clip = old.number;
  DELETE FROM kinds
    WHERE kind = old.kind AND NOT EXISTS (SELECT 1 FROM events WHERE kind = old.kind);
END;
CREATE TRIGGER count_emptied AFTER UPDATE ON counts WHEN new.count = 0 BEGIN
  DELETE FROM counts WHERE span_s = new.span_s AND start_s = new.start_s AND kind = new.kind;
END;

INSERT INTO kinds VALUES
  (1, 'gate', 'main', 'count', char(10) || 'site=a%3Db' || char(10), 'cross', 'entry', '', '', 'in',
   'person', '', ''),
  (2, 'gate', 'main', 'health', char(10) || 'site=a%3Db' || char(10), 'clip', '', '', '', '', '', '',
   '');
INSERT INTO events VALUES
  (1, '00000000000000a1-1', 1, 1772357400000000, 1772357400000000,
   '{"id":"00000000000000a1-1","time":"2026-03-01T09:30:00.000000Z","pipeline":"main","source":"gate","stage":"count","seq":0,"pts":0.0,"labels":{"site":"a=b"},"data":{"event":"cross","line":"entry","direction":"in","track":7,"label":"person"}}'),
  (2, '00000000000000a1-2', 2, 1772357405000000, 1772357405000000,
   '{"id":"00000000000000a1-2","time":"2026-03-01T09:30:05.000000Z","pipeline":"main","source":"gate","stage":"health","seq":50,"pts":5.0,"labels":{"site":"a=b"},"data":{"event":"clip","path":"/srv/clips/a.mp4","duration_s":5.0,"event_ids":["00000000000000a1-1"]}}');
INSERT INTO pictures VALUES (1, x'ffd8ffd9');
INSERT INTO clips VALUES (2, 'gate', '/srv/clips/a.mp4');
INSERT INTO links VALUES (2, '00000000000000a1-1');
