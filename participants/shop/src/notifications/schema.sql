-- What each customer would be told. Nothing is sent anywhere.
CREATE TABLE notifications (
    order_id    bigint NOT NULL,
    id          bigint GENERATED ALWAYS AS IDENTITY,
    customer_id text NOT NULL,
    -- The event's type.
    kind        text NOT NULL,
    reason      text,
    PRIMARY KEY (order_id, id)
);
