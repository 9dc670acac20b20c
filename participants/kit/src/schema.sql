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
    -- While calling, reversing or watched: the command, where it was read, and when the sweep takes it.
    -- `sweep_at` is null once the command is a dead letter, or the watch has ended.
    command           bytea,
    command_partition integer,
    command_offset    bigint,
    sweep_at          timestamptz,
    -- The outside system has asked for no call about this step until then.
    not_before        timestamptz,
    PRIMARY KEY (key, app)
);

CREATE INDEX steps_to_sweep ON sagastream.steps (sweep_at) WHERE sweep_at IS NOT NULL;

CREATE TABLE sagastream.seen_events (
    message_id text COLLATE "C",
    topic      text COLLATE "C",
    seen_at    timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (message_id, topic)
);

CREATE TABLE sagastream.outbox (
    id           bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    topic        text NOT NULL,
    key          text,
    content_type text,
    value        bytea NOT NULL,
    created_at   timestamptz NOT NULL DEFAULT now()
-- Giving space back takes a lock that stops every writer.
) WITH (vacuum_truncate = false);
