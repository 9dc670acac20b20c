//! The reference shop: orders, inventory, payment and a gateway simulator.
