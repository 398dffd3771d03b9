CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE videos (number INTEGER PRIMARY KEY AUTOINCREMENT, path BLOB UNIQUE NOT NULL,
        digest TEXT, stamp TEXT, size INTEGER, disk TEXT, subtitles TEXT, max_segment_s REAL,
        speech_model TEXT, key TEXT UNIQUE NOT NULL);
CREATE TABLE segments (number INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT UNIQUE NOT NULL,
        video TEXT NOT NULL, start_s REAL, end_s REAL, text TEXT, vector BLOB);
CREATE INDEX segments_by_video ON segments (video);
CREATE VIRTUAL TABLE said USING fts5 (terms, tokenize = ascii);
CREATE VIRTUAL TABLE said_terms USING fts5vocab (said, row);
CREATE TABLE dropped (key TEXT PRIMARY KEY);
INSERT INTO facts VALUES ('format', '1');
INSERT INTO facts VALUES ('encoder', 'google/siglip-base-patch16-224');
INSERT INTO facts VALUES ('weights', 'colours');
INSERT INTO videos VALUES (1, X'2f766964656f732f7365612e617669', 'a765b1722d421c44520fdc62e979d23e07251643eaaacbf2acb6c4295819af19', '', 52966, '0', 'e2ecdaf9eac3e03096b91c1804fa8f6425a2156b631dbce419503cae15a90d0f', 20.0, '', 'becd9748-83af-48fe-8029-145adaa5edaf');
INSERT INTO videos VALUES (2, X'2f766964656f732f74776f2e617669', '52381ad5710f262340ea0af3e3428aa299653b390af11b4d48b2e62d778579d2', '', 71878, '0', '', 20.0, '', '97308e98-a0d5-46a5-9a9d-eccf80b20456');
INSERT INTO segments VALUES (1, '7e3763b1-97a3-45dd-980f-2a926ea19014', 'becd9748-83af-48fe-8029-145adaa5edaf', 0.0, 5.0, 'The password is tulip.', X'0000000000000000f304353f0000000000000000f304353f');
INSERT INTO segments VALUES (2, 'b7509077-2fd0-4d36-899a-785ce08f8a0c', '97308e98-a0d5-46a5-9a9d-eccf80b20456', 0.0, 3.0, '', X'f304353f00000000000000000000000000000000f304353f');
INSERT INTO segments VALUES (3, 'a98548a7-7807-4318-962a-dc2a100a627f', '97308e98-a0d5-46a5-9a9d-eccf80b20456', 3.0, 7.0, '', X'00000000f304353f000000000000000000000000f304353f');
INSERT INTO said (rowid, terms) VALUES (1, 'tulip password');
