-- The countries to which nothing is shipped.
CREATE TABLE embargoes (country text COLLATE "C" PRIMARY KEY);

CREATE TABLE shipments (
    order_id bigint PRIMARY KEY,
    address  text NOT NULL,
    country  text NOT NULL
);
