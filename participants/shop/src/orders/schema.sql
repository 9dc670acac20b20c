CREATE TABLE prices (
    sku      text COLLATE "C" PRIMARY KEY,
    -- Of one item, in the currency's smallest unit.
    amount   bigint NOT NULL CHECK (amount >= 0),
    currency text NOT NULL
);

CREATE SEQUENCE order_ids;

CREATE TABLE orders (
    id              bigint PRIMARY KEY,
    idempotency_key text COLLATE "C",
    customer_id     text NOT NULL,
    card            text NOT NULL,
    -- [{"sku": …, "qty": …, "price": …}], with the prices of the moment when the order was placed.
    items           jsonb NOT NULL,
    amount          bigint NOT NULL,
    currency        text NOT NULL,
    -- {"saga": …}, and `guest`, `phone` and `shipTo` where the order has them.
    choices         jsonb NOT NULL,
    -- PENDING, CONFIRMED, REJECTED, CANCELLED or ABANDONED.
    status          text NOT NULL DEFAULT 'PENDING',
    reason          text,
    -- Null, REQUESTED or REFUSED, and the saga's reason for refusing.
    cancel          text,
    cancel_refusal  text,
    placed_at       timestamptz NOT NULL DEFAULT now(),
    ended_at        timestamptz
-- Most orders are updated once. With room on its page, that touches no index.
) WITH (fillfactor = 70);

CREATE UNIQUE INDEX orders_by_idempotency_key ON orders (idempotency_key) WHERE idempotency_key IS NOT NULL;

-- The five-step orders that have been opened, and have not ended.
CREATE TABLE open_orders (
    order_id    bigint PRIMARY KEY,
    customer_id text COLLATE "C" NOT NULL UNIQUE
);
