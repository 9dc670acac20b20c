-- The customers who earn no points.
CREATE TABLE frozen_accounts (customer_id text COLLATE "C" PRIMARY KEY);

-- A balance is the sum of its awards.
CREATE TABLE awards (
    order_id    bigint PRIMARY KEY,
    customer_id text COLLATE "C" NOT NULL,
    points      bigint NOT NULL CHECK (points >= 0)
);

CREATE INDEX awards_by_customer ON awards (customer_id);
