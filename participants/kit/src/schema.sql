-- One row for each step of a saga that reached this participant.
CREATE TABLE sagastream.steps (
    key               text COLLATE "C",
    app               text COLLATE "C",
    saga_id           text NOT NULL,
    -- calling, applied, refused, reversing, blocked, watched or undone. A watched step is blocked, but
    -- an outside system may yet apply it.
    state             text NOT NULL,
    first_sent_at_ms  bigint NOT NULL,
    -- The encoding of `payload` and `command`.
    protobuf          boolean NOT NULL,
    -- The success's payload, or the refusal's reason.
    payload           bytea,
    reason            text,
    -- While calling, reversing or watched: the command, where it was read, its trace, and when the sweep takes it.
    -- `sweep_at` is null once the command is a dead letter, or the watch has ended.
    command           bytea,
    command_partition integer,
    command_offset    bigint,
    traceparent       text,
    sweep_at          timestamptz,
    -- The outside system has asked for no call about this step until then.
    not_before        timestamptz,
    written_at        timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (key, app)
-- Every purge steps over the index entries of the rows purged since the last vacuum, so vacuum comes early
-- and runs fast. The space is used again, and giving it back would take a lock that stops every writer.
) WITH (autovacuum_vacuum_scale_factor = 0.02, autovacuum_vacuum_cost_limit = 2000,
        vacuum_index_cleanup = on, vacuum_truncate = false);

CREATE INDEX steps_to_sweep ON sagastream.steps (sweep_at) WHERE sweep_at IS NOT NULL;
CREATE INDEX steps_to_purge ON sagastream.steps (written_at)
    WHERE state NOT IN ('calling', 'reversing') AND sweep_at IS NULL;

-- One row: the latest `first_sent_at_ms` of any step that has been purged.
CREATE TABLE sagastream.purged_steps (
    id               boolean PRIMARY KEY CHECK (id),
    first_sent_at_ms bigint NOT NULL
);

INSERT INTO sagastream.purged_steps VALUES (true, -1);

CREATE TABLE sagastream.seen_events (
    message_id text COLLATE "C",
    topic      text COLLATE "C",
    seen_at    timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (message_id, topic)
) WITH (autovacuum_vacuum_scale_factor = 0.02, autovacuum_vacuum_cost_limit = 2000,
        vacuum_index_cleanup = on, vacuum_truncate = false);

CREATE INDEX seen_events_to_purge ON sagastream.seen_events (seen_at);

-- The topics that have had events purged. The service is not new to them, even with no event left.
CREATE TABLE sagastream.purged_topics (
    topic text COLLATE "C" PRIMARY KEY
);

CREATE TABLE sagastream.outbox (
    id           bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    topic        text NOT NULL,
    key          text,
    content_type text,
    traceparent  text,
    value        bytea NOT NULL,
    created_at   timestamptz NOT NULL DEFAULT now()
-- Giving space back takes a lock that stops every writer.
) WITH (vacuum_truncate = false);
