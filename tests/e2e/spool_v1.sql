-- A spool as version 1 leaves it. Every later release must deliver these: never change this file.
PRAGMA page_size = 4096;
PRAGMA auto_vacuum = 2;
PRAGMA journal_mode = WAL;
PRAGMA application_id = 1347636561;
PRAGMA user_version = 1;
CREATE TABLE client (id TEXT NOT NULL);
CREATE TABLE messages (
  number INTEGER PRIMARY KEY, topic TEXT NOT NULL, payload TEXT NOT NULL,
  checksum INTEGER NOT NULL);
INSERT INTO client VALUES ('penstock0123456789abcd');
INSERT INTO messages VALUES
  (41, 'old/gate/count', '{"id":"9f3c51d07be2a846-57","data":{"event":"cross"}}',
   4010348827693283286),
  (42, 'old/café/health', '{"id":"0be2a8469f3c51d7-0","data":{"state":"up"}}',
   836723072136984618);
