CREATE TABLE stock (
    sku      text COLLATE "C" PRIMARY KEY,
    -- Free to be reserved.
    on_hand  bigint NOT NULL CHECK (on_hand >= 0),
    held     bigint NOT NULL DEFAULT 0 CHECK (held >= 0),
    sold     bigint NOT NULL DEFAULT 0 CHECK (sold >= 0)
) WITH (fillfactor = 50);

-- An order that was refused has no row.
CREATE TABLE reservations (
    order_id bigint PRIMARY KEY,
    -- [{"sku": …, "qty": …}]
    items    jsonb NOT NULL,
    -- held, sold or released.
    state    text NOT NULL DEFAULT 'held'
) WITH (fillfactor = 70);
