-- Rows here are purged with their step's. `first_sent_at_ms` is the step's, and tells a row from that of
-- an earlier saga with the same id.

-- What was kept of the response to a step's `do`, for its `undo`.
CREATE TABLE kept (
    key              text COLLATE "C",
    app              text COLLATE "C",
    first_sent_at_ms bigint NOT NULL,
    fields           bytea NOT NULL,
    PRIMARY KEY (key, app),
    FOREIGN KEY (key, app) REFERENCES sagastream.steps ON DELETE CASCADE
);

-- Requests that are not idempotent, and may have reached the API.
CREATE TABLE sent (
    key              text COLLATE "C",
    app              text COLLATE "C",
    first_sent_at_ms bigint,
    request          text,
    PRIMARY KEY (key, app, first_sent_at_ms, request),
    FOREIGN KEY (key, app) REFERENCES sagastream.steps ON DELETE CASCADE
);
