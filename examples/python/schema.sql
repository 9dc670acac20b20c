-- Instances that start together would otherwise collide, in spite of IF NOT EXISTS.
SELECT pg_advisory_xact_lock(hashtext('seats schema'));

-- The protocol's row for each step.
CREATE TABLE IF NOT EXISTS steps (
    app           text,
    key           text,
    state         text NOT NULL CHECK (state IN ('applied', 'refused', 'blocked', 'undone')),
    reason        text,
    first_sent_at timestamptz NOT NULL,
    PRIMARY KEY (app, key)
);

-- The effect: a taken seat, and the step that took it.
CREATE TABLE IF NOT EXISTS bookings (
    seat text PRIMARY KEY,
    app  text NOT NULL,
    key  text NOT NULL
);
