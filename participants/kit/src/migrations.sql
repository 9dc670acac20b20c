-- Runs at every start, ahead of the migrations and in their transaction.
SELECT pg_advisory_xact_lock(hashtext('sagastream.migrations'));

SET LOCAL client_min_messages = warning;
-- A migration may well read a whole table.
SET LOCAL enable_seqscan = on;
SET LOCAL enable_hashjoin = on;

CREATE SCHEMA IF NOT EXISTS sagastream;

CREATE TABLE IF NOT EXISTS sagastream.migrations (
    owner   text,
    version integer,
    PRIMARY KEY (owner, version)
);
