-- What the gateway has charged. A declined card has no row.
CREATE TABLE payments (
    -- The idempotency key that the gateway was given.
    key       text COLLATE "C" PRIMARY KEY,
    order_id  bigint NOT NULL,
    amount    bigint NOT NULL,
    currency  text NOT NULL,
    charge_id text NOT NULL,
    -- captured or refunded.
    state     text NOT NULL DEFAULT 'captured'
);

-- The one-time passwords that have not been used. This table is also the simulated phone.
CREATE TABLE passwords (
    order_id bigint PRIMARY KEY,
    phone    text NOT NULL,
    password text NOT NULL
);
